"""The CPU kernel of `count_ranks`.

Counting takes 40 times as long without it, which on a log of many users would be most of a run.
"""

from typing import Any

from numba import prange

from dmhant.ops.kernels.jit import kernel, share


@kernel
def count_rows(
    parts: int, scores: Any, marks: Any, n_candidates: Any, users: Any, starts: Any, stops: Any, counts: Any
) -> None:
    """`counts` is as wide as `scores`, so that one vector of them counts one vector of those."""
    for part in prange(parts):
        for row in range(*share(len(scores), part, parts)):
            counter = counts.dtype.type
            line, mark = scores[row, : n_candidates[row]], marks[row]
            above = level = broken = counter(0)
            for user in range(len(line)):
                above = counter(above + (line[user] > mark))
                level = counter(level + (line[user] == mark))
                broken = counter(broken + (line[user] != line[user]))
            for user in users[starts[row] : stops[row]]:
                if 0 <= user < len(line):
                    above = counter(above - (line[user] > mark))
                    level = counter(level - (line[user] == mark))
                    broken = counter(broken - (line[user] != line[user]))
            counts[row, 0], counts[row, 1], counts[row, 2] = above, level, broken
