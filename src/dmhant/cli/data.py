"""`dmhant data describe` and `dmhant data download`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import command
from dmhant.util import progress

_RULES = {
    "newcomers": "test targets who are newcomers",
    "tied_events": "events tied in time, and shuffled",
    "copied_events": "copied events, dropped",
    "twin_cascades": "identical cascades, kept together",
    "future_edges": "edges from later cascades, dropped",
    "cascades_past_window": "cascades beyond the window or cut",
}


def add_to(commands: Any) -> None:
    summary = "Describe or download data"
    data = commands.add_parser("data", help=summary, description=summary).add_subparsers(required=True)
    parser = command(data, "describe", describe, "Count what a data set holds", overrides=True)
    parser.add_argument("source", help="a file, a folder or a benchmark's name")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--plots", type=Path, help="also draw distributions into this PNG or PDF file")
    command(data, "download", download, "Download a benchmark").add_argument(
        "name", help="a benchmark, such as douban"
    )


def describe(arguments: Namespace) -> None:
    from dmhant.training.config import data_settings

    settings = data_settings(arguments.source, arguments.overrides)

    # Imported after the settings are checked, so that a mistake is answered at once.
    from dmhant.data import describe as description
    from dmhant.data.assemble import assemble
    from dmhant.data.load import read

    reading = read(settings)
    dataset = assemble(reading)
    summary = description.describe(dataset) | description.first_cascade(reading.raw)
    if arguments.plots:
        description.plot(dataset, arguments.plots)
    print(json.dumps(summary, indent=1, ensure_ascii=False) if arguments.json else _as_text(summary))
    for sentence in summary["notes"]:
        progress.note(sentence)
    if arguments.plots:
        progress.note(f"Wrote {arguments.plots}.")


def download(arguments: Namespace) -> None:
    from dmhant.data.benchmarks.download import download as fetch

    name = arguments.name.strip().lower()
    print(fetch(name.removesuffix("-graph"), optional=name.endswith("-graph")))


def _as_text(summary: dict[str, Any]) -> str:
    used = summary["used"]
    sections = {
        "As read": {key: f"{summary[key]:,}" for key in ("cascades", "users", "events", "edges")},
        "As used": {
            "users to rank": f"{used['users']:,}",
            "friendship links": f"{used['links']:,}",
            "friendship density (links per user)": f"{used['friendship_density']:.2f}",
            "cascades": f"{used['cascades']:,}",
            "mean length": f"{used['mean_length']:.2f}",
            "interaction density (events per user)": f"{used['interaction_density']:.2f}",
        },
        "Counted on the way": {
            key.replace("_", " "): f"{n:,}" for key, n in summary["set_aside"].items() if n
        },
    }
    if summary["splits"]:
        sections["Split (cascades / targets)"] = {
            **{name: "{cascades:,} / {targets:,}".format(**part) for name, part in summary["splits"].items()},
            "test targets never seen in training": f"{summary['unseen_test_targets']:.1%}",
        }
        sections["Found by the evaluation rules"] = {
            _RULES[key]: "does not apply"
            if found is None
            else format(found, ".1%" if key == "newcomers" else ",")
            for key, found in summary["rules"].items()
        }
    else:
        sections["Split"] = {"too small to split": ""}
    cut = f"cut at {summary['max_length']}" if summary["max_length"] else "not cut"
    lines = ["{name}: clock {clock}, split {split}, ".format(**summary) + cut]
    for title, rows in sections.items():
        if rows:
            lines += ["", title, *(f"  {label:<38}{value:>22}".rstrip() for label, value in rows.items())]
    return "\n".join([*lines, "", *_first_cascade(summary)])


def _first_cascade(summary: dict[str, Any]) -> list[str]:
    """Ids are quoted, which shows stray marks and keeps control characters from the terminal."""
    users, rest = summary["first_cascade"], summary["first_cascade_length"] - len(summary["first_cascade"])
    times = (
        f"{time:.15g}" if isinstance(time, float) else time or "no time"
        for time in summary["first_cascade_times"]
    )
    lines = [f"  {user[:34]!r:<37} {time:>22}" for user, time in zip(users, times, strict=True)]
    return [
        f"First cascade, {summary['first_cascade_id'][:60]!r}",
        *lines,
        *[f"  and {rest:,} more"] * bool(rest),
    ]
