"""`dmhant predict`."""

import json
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import asking_command, count, run_asked
from dmhant.util import progress
from dmhant.util.errors import ConfigError
from dmhant.util.files import write_text
from dmhant.util.text import plain_table, to_csv

FORMS = (".csv", ".tsv", ".json")
# How this command's CSV, TSV and JSON begin, or are when they have no row
OWN_OUTPUT = re.compile(
    r"(cascade[,\t]rank[,\t])?user[,\t]probability([,\t]someone_new)?([,\t]explanation)?\n"
    r'|\[\n \{\n(  "cascade": .*\n  "rank": 1,\n)?  "user": .*\n  "probability": '
    r"|(\[\])?\s*\Z"
)


def add_to(commands: Any) -> None:
    parser = asking_command(commands, "predict", predict, "Rank the next users of a cascade")
    prefixes = parser.add_mutually_exclusive_group()
    prefixes.add_argument("--users", help="the users so far, in order: ana,ben")
    prefixes.add_argument("--cascades", type=Path, help="a file of prefixes, such as an event table")
    parser.add_argument("--times", help="when each of --users joined: numbers or dates, with commas between")
    parser.add_argument(
        "--cascade", help="the id of the cascade of --users; alone, a stored cascade as it stands"
    )
    parser.add_argument("--text", help="what the item says")
    parser.add_argument("--items", type=Path, help="a table of the --cascades' text, tags or embeddings")
    parser.add_argument("--top", type=count, default=10, help="how many users (default: 10)")
    parser.add_argument("--explain", action="store_true", help="give the evidence behind each user")
    parser.add_argument(
        "--memory",
        choices=["all", "evaluation"],
        default="all",
        help="count from all events, or the evaluator's",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_argument("--out", type=Path, help="write a .csv, .tsv or .json file")


def predict(arguments: Namespace) -> None:
    form = _form(arguments)
    if arguments.cascades and (arguments.times or arguments.cascade or arguments.text):
        raise ConfigError("--times, --text and --cascade go with --users; a --cascades file holds its own.")
    if arguments.users is None and not arguments.cascades and (arguments.times or not arguments.cascade):
        raise ConfigError("Say what to predict from: --users ana,ben, --cascade ID or --cascades FILE.")
    if arguments.items and not arguments.cascades:
        raise ConfigError("--items goes with --cascades. For the log of --data, set data.items=FILE.")

    run = run_asked(arguments)
    options = {"top": arguments.top, "explain": arguments.explain, "memory": arguments.memory}
    if arguments.cascades:
        table = run.predict_many(arguments.cascades, items=arguments.items, **options)
    else:
        table = run.predict(
            arguments.users, arguments.times, cascade=arguments.cascade, text=arguments.text, **options
        )
    if table.empty:
        progress.note("Every user is already in the cascade.")
    if form == "table" and not arguments.cascades and "someone_new" in table and len(table):
        progress.note(f"The chance that the next user is someone new is {table.pop('someone_new')[0]:.3g}.")
    text = _rendered(table.to_dict("records"), form)
    if arguments.out:
        arguments.out.parent.mkdir(parents=True, exist_ok=True)
        write_text(arguments.out, text)
        progress.note(f"Wrote {len(table):,} rows to {arguments.out}.")
    else:
        sys.stdout.write(text)


def _form(arguments: Namespace) -> str:
    out = arguments.out
    if arguments.json and arguments.csv:
        raise ConfigError("Choose one of --json and --csv.")
    if out:
        _refuse_to_overwrite(out, arguments.cascades)
    if arguments.json or arguments.csv:
        return ".json" if arguments.json else ".csv"
    if out and out.suffix.lower() not in FORMS:
        raise ConfigError(f"--out should end in {', '.join(FORMS)}, or come with --json or --csv; got {out}.")
    return out.suffix.lower() if out else "table"


def _refuse_to_overwrite(out: Path, prefixes: Path | None) -> None:
    from dmhant.runs.folder import FILES

    if out.name.lower() in FILES and (out.resolve().parent / "run.json").exists():
        raise ConfigError(f"--out {out} is one of a run's own files. Choose another name.")
    if out.exists() and prefixes and prefixes.exists() and out.samefile(prefixes):
        raise ConfigError(f"--out {out} would overwrite the prefixes. Choose another name.")
    if out.exists() and not _holds_predictions(out):
        raise ConfigError(
            f"--out {out} exists, and is no earlier output of this command. Choose another name."
        )


def _holds_predictions(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(OWN_OUTPUT.match(file.read(4096).decode(errors="replace")))


def _rendered(rows: list[dict[str, Any]], form: str) -> str:
    if form == ".json":
        return json.dumps(rows, indent=1, ensure_ascii=False) + "\n"
    flat = [{key: value for key, value in row.items() if key != "evidence"} for row in rows]
    return plain_table(flat) + "\n" if form == "table" else to_csv(flat, "\t" if form == ".tsv" else ",")
