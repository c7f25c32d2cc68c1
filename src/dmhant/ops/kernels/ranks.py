"""The CPU kernel of `count_ranks`.

Counting takes 40 times as long without it, which on a log of many users would be most of a run.
"""

from typing import Any

import numpy as np
from numba import prange

from dmhant.ops.kernels.jit import kernel, share


@kernel
def count_rows(
    parts: int, scores: Any, marks: Any, n_candidates: Any, users: Any, starts: Any, stops: Any, counts: Any
) -> None:
    for part in prange(parts):
        for row in range(*share(len(scores), part, parts)):
            line, mark = scores[row, : n_candidates[row]], marks[row]
            above = level = broken = np.int32(0)  # Kept narrow, so that a vector counts more users at once
            for user in range(len(line)):
                above = np.int32(above + (line[user] > mark))
                level = np.int32(level + (line[user] == mark))
                broken = np.int32(broken + (line[user] != line[user]))
            for user in users[starts[row] : stops[row]]:
                if 0 <= user < len(line):
                    above = np.int32(above - (line[user] > mark))
                    level = np.int32(level - (line[user] == mark))
                    broken = np.int32(broken - (line[user] != line[user]))
            counts[row, 0], counts[row, 1], counts[row, 2] = above, level, broken
