"""Numba loops for tables of millions of rows. Smaller data never imports this, and so never waits for it.

Each loop has a plain statement in `arrays.py`, which is its test oracle.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from numba.core import cgutils
from numba.extending import intrinsic

PIECE = 2**15  # Rows at a time, few enough to stay in the cache
AHEAD = 24  # Rows between asking for memory and using it
MIX = np.uint64(0x9E3779B97F4A7C15)


def _compiled(function: Callable[..., Any]) -> Any:
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher.enable_caching()
    return dispatcher


def _memory(text: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets and bytes of Arrow text, and a view with the 8 bytes that start at each byte."""
    _, offsets, content = text.buffers()
    data = np.frombuffer(
        content if content and len(content) > 8 else bytes(content or b"").ljust(9), np.uint8
    )
    words = np.ndarray(len(data) - 7, np.uint64, data, strides=(1,))
    return np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1], data, words


@_compiled
def _pack(offsets: np.ndarray, data: np.ndarray, words: np.ndarray, keys: np.ndarray) -> None:
    """Fill each row of `keys` with a text's bytes, then zeros, and its length as the last byte."""
    width = keys.shape[1]
    for column in range(width):
        for row in range(len(offsets) - 1):
            start, length = offsets[row] + 8 * column, offsets[row + 1] - offsets[row]
            size = min(max(length - 8 * column, 0), 8)
            word = np.uint64(0)
            if start < len(words):
                half = np.uint64(4 * size)  # A shift by all 64 bits is undefined.
                word = words[np.uint64(start)] & ~(~word << half << half)
            else:
                for byte in range(size):
                    word |= np.uint64(data[start + byte]) << np.uint64(8 * byte)
            keys[row, column] = word | np.uint64(length * (column == width - 1)) << np.uint64(56)


def _keys(text: pa.Array, width: int) -> np.ndarray:
    keys = np.empty((len(text), width), np.uint64)
    _pack(*_memory(text), keys)
    return keys


def sort_keys(text: pa.Array, width: int) -> np.ndarray:
    """(width, len(text)) int64 that sort, first row first, as texts shorter than 8 × width bytes do."""
    return (_keys(text, width).T.byteswap() ^ np.uint64(2**63)).view(np.int64)


def intern(text: pa.ChunkedArray, width: int) -> tuple[pa.Array, np.ndarray]:
    """The distinct texts in order of first mention, and each row's place among them."""
    codes, known = np.empty(len(text), np.int32), np.empty((len(text), width), np.uint64)
    table, found, count, done = np.zeros(0, np.uint32), [], 0, 0
    for piece in (
        chunk[start : start + PIECE] for chunk in text.chunks for start in range(0, len(chunk), PIECE)
    ):
        if 2 * (count + len(piece)) > len(table):
            table = np.zeros(4 << (count + len(piece)).bit_length(), np.uint32)
            _insert(known[:count], table, known, 0, np.empty(count, np.int32))
        firsts = _insert(_keys(piece, width), table, known, count, codes[done:])
        found.append(piece.take(firsts))
        count, done = count + len(firsts), done + len(piece)
    return pa.concat_arrays(found), codes


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load `array.flat[index]` into the cache, without waiting for it."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        options = [cgutils.int32_t(value) for value in (0, 3, 1)]  # For reading, to keep, as data
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *options]
        )
        return context.get_dummy_value()

    return numba.void(array, numba.int64), build


@_compiled
def _insert(
    keys: np.ndarray, table: np.ndarray, known: np.ndarray, count: int, codes: np.ndarray
) -> np.ndarray:
    """Look keys up among the first `count` of `known`, append the new ones, and return their rows.

    `table` uses open addressing; an entry is a row of `known` plus 1, or 0 if free.
    """
    (rows, width), mask = keys.shape, np.uint32(len(table) - 1)
    slots, firsts, new = np.zeros(rows + 2 * AHEAD, np.uint32), np.empty(rows, np.int32), 0
    for row in range(rows):
        mixed = np.uint64(0)
        for column in range(width):
            mixed = (mixed ^ keys[row, column]) * MIX
            mixed ^= mixed >> np.uint64(32)
        slots[row] = (mixed * MIX >> np.uint64(32)) & mask
    for row in range(rows):
        _prefetch(table, np.int64(slots[row + 2 * AHEAD]))
        _prefetch(known, (np.int64(table[slots[row + AHEAD]]) - 1) * width)
        slot = slots[row]
        while table[slot]:
            entry, column = np.uint32(table[slot] - 1), 0
            while column < width and known[entry, np.uint32(column)] == keys[row, np.uint32(column)]:
                column += 1
            if column == width:
                break
            slot = np.uint32(slot + 1) & mask
        if not table[slot]:
            for column in range(width):
                known[count + new, column] = keys[row, column]
            firsts[new] = row
            new += 1
            table[slot] = count + new
        codes[row] = table[slot] - 1
    return firsts[:new]


@_compiled
def group(owner: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> None:
    """A counting sort: fill `rows` with each cascade's events, and `offsets`, all 0, with their starts."""
    for cascade in owner:
        offsets[np.uint32(cascade + 1)] += 1
    for cascade in range(1, len(offsets)):
        offsets[cascade] += offsets[cascade - 1]
    free = offsets.astype(np.uint32)
    for row in range(len(owner)):
        _prefetch(rows, np.int64(free[np.uint32(owner[min(row + AHEAD, len(owner) - 1)])]))
        cascade = np.uint32(owner[row])
        rows[free[cascade]] = row
        free[cascade] += 1


@_compiled
def sort_runs(offsets: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> None:
    """Sort each run of `rows` by its `keys`, stably and in place."""
    before = np.empty(256, rows.dtype)
    for run in range(len(offsets) - 1):
        own, events = keys[offsets[run] : offsets[run + 1]], rows[offsets[run] : offsets[run + 1]]
        falls = 0
        for place in range(len(own) - 1):
            falls += own[place] > own[place + 1]
        if falls and len(own) > len(before):
            ordered = events[np.argsort(own, kind="mergesort")]
            for place in range(len(own)):
                events[place] = ordered[place]
        elif falls:  # Counting each key's rank has no branch to mispredict.
            for place in range(len(own)):
                before[place] = events[place]
            for place in range(len(own)):
                rank, key = 0, own[place]
                for other in range(len(own)):
                    rank += (own[other] < key) | ((own[other] == key) & (other < place))
                events[rank] = before[place]


@_compiled
def drop_repeats(
    offsets: np.ndarray, rows: np.ndarray, users: np.ndarray, latest: np.ndarray, lengths: np.ndarray
) -> int:
    """Move each user's first event in a cascade to the front of `rows` and `users`. `latest` is all −1."""
    kept = 0
    for cascade in range(len(lengths)):
        start = kept
        for event in range(offsets[cascade], offsets[cascade + 1]):
            user = np.uint32(users[event])
            rows[kept], users[kept] = rows[event], user
            kept += latest[user] != cascade
            latest[user] = cascade
        lengths[cascade] = kept - start
    return kept
