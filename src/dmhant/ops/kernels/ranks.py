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
    for part in prange(parts):
        for row in range(*share(len(scores), part, parts)):
            line, mark, above, level, broken = scores[row, : n_candidates[row]], marks[row], 0, 0, 0
            for user in range(len(line)):
                above += line[user] > mark
                level += line[user] == mark
                broken += line[user] != line[user]
            for user in users[starts[row] : stops[row]]:
                if 0 <= user < len(line):
                    above -= line[user] > mark
                    level -= line[user] == mark
                    broken -= line[user] != line[user]
            counts[row, 0], counts[row, 1], counts[row, 2] = above, level, broken
