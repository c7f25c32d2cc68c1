"""The named benchmarks: where they come from, and how the literature uses them."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from dmhant.data.settings import Clock, Format, SplitKind

MS_HGAT = "slingling/MS-HGAT/825b5c250da1f5c135284e2a59438499991f433c/data"
TOPO_LSTM = "vwz/topolstm/518b78943c4cf8de63ab9f1850cc103503612e6b/datasets"
TEACHING_DATA = "gagolews/teaching-data/0a4424b1215b4f979952c3ba9450baaa79471cd2"


@dataclass(frozen=True)
class Benchmark:
    """A named data set.

    Attributes:
        origin: The repository, commit and folder that hold the files.
        files: The git blob id of each file.
        optional: The same for a graph that is used only when `data.edges` names it.
        longest: Longer cascades take no part in any split.
        repeat_last: Whether the published accounting repeats each last user.
    """

    origin: str
    files: dict[str, str]
    clock: Clock
    optional: dict[str, str] = field(default_factory=dict)
    format: Format | Literal["stack-exchange"] = "ms-hgat"
    split: SplitKind = "start"
    max_length: int | None = 200
    longest: int | None = 500
    repeat_last: bool | None = None


BENCHMARKS = {
    "douban": Benchmark(
        f"{MS_HGAT}/douban",
        {
            "cascades.txt": "75b38c74bc4b1390f7fafa41ddb4acb2a0b87e1d",
            "edges.txt": "39810850f8430497cd3716df77e35ee629658fb6",
        },
        "absolute",
    ),
    "android": Benchmark(
        f"{MS_HGAT}/android",
        {
            "cascades.txt": "5681d2881c52e792dc34859ebd7d3ba481e9f5fb",
            "edges.txt": "465febf0fdd7a397bd3b7037e4574002e17395aa",
        },
        "relative",
        repeat_last=True,
    ),
    "christianity": Benchmark(
        f"{MS_HGAT}/christianity",
        {
            "cascades.txt": "52935cf8f9041d4975e9fe12202a3a1a6053ddae",
            "edges.txt": "c900b55fbad81843a2e919847c2e9b26a6db9ec5",
        },
        "relative",
        repeat_last=True,
    ),
    "twitter": Benchmark(
        f"{TOPO_LSTM}/twitter",
        {
            "train.txt": "270467ed809dd84fc06fb085c3c5898a1e0b463c",
            "test.txt": "9a89a4c5163371c0bb22b9bc610aa3f42516d511",
            "graph.txt": "1fcc5106d4de6ccc2d7c4bbd342fb741d931123f",
        },
        "absolute",
        format="topo-lstm",
        split="given",
        max_length=30,
        longest=None,
    ),
    "twitter-large": Benchmark(
        f"{MS_HGAT}/twitter",
        {"cascades.txt": "cae70ea835811fe9f09eb160bb4283dd671551d5"},
        "absolute",
        optional={"edges.txt": "d0528e4ac8cf0875b6742d6c5693792f691a4d9c"},
        repeat_last=True,
    ),
    "se-travel": Benchmark(
        f"{TEACHING_DATA}/travel_stackexchange_com_2017",
        {
            "Posts.csv.gz": "e1ec4e54b1c2287f89985457caff70757ff718d7",
            "Comments.csv.gz": "408fc718670bfbd18379b1babebd97f1d1f1effc",
        },
        "absolute",
        format="stack-exchange",
        split="time",
        max_length=None,
        longest=None,
    ),
}
SIMULATED = "simulated"
NAMES = (*BENCHMARKS, SIMULATED)


def folder_of(name: str) -> Path:
    """Where a benchmark is: in `$DMHANT_DATA`, else in `datasets/`, else in the user's cache."""
    roots = [Path(os.environ["DMHANT_DATA"]).expanduser()] if os.environ.get("DMHANT_DATA") else []
    folders = [root / name for root in (*roots, Path("datasets"), user_cache_path("dmhant"))]
    begun = (
        folder for folder in folders if any((folder / file).is_file() for file in BENCHMARKS[name].files)
    )
    return next(begun, folders[-1])
