"""Friendship graphs from files and from other libraries."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmhant.data.arrays import number_ids
from dmhant.data.text import read_text


class Graph(NamedTuple):
    names: pa.Array
    pairs: np.ndarray
    listed: int
    notes: tuple[str, ...] = ()


def read_graph(source: Any, known: pa.Array) -> Graph:
    names, codes = number_ids(read_text(Path(source)).replace(",", " ").split(), "user", str)
    return Graph(names, codes.reshape(-1, 2).T, len(codes) // 2)
