"""A command's rows as a table, CSV, TSV or JSON; printed, or written without overwriting anything else."""

import json
import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from dmhant.util import progress
from dmhant.util.errors import ConfigError
from dmhant.util.files import write_text
from dmhant.util.text import Rows, plain_table, to_csv

FORMS = (".csv", ".tsv", ".json")


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_argument("--out", type=Path, help="write a .csv, .tsv or .json file")


def chosen_form(arguments: Namespace, own_output: str) -> str:
    """A suffix, or `table`. `--out` may replace only a file that is empty or begins like `own_output`."""
    out = arguments.out
    if arguments.json and arguments.csv:
        raise ConfigError("Choose one of --json and --csv.")
    if out:
        _refuse_to_overwrite(out, getattr(arguments, "cascades", None), rf"{own_output}|(\[\])?\s*\Z")
    if arguments.json or arguments.csv:
        return ".json" if arguments.json else ".csv"
    if out and out.suffix.lower() not in FORMS:
        raise ConfigError(f"--out should end in {', '.join(FORMS)}, or come with --json or --csv; got {out}.")
    return out.suffix.lower() if out else "table"


def _refuse_to_overwrite(out: Path, prefixes: Path | None, own_output: str) -> None:
    from dmhant.runs.folder import FILES

    if out.name.lower() in FILES and (out.resolve().parent / "run.json").exists():
        raise ConfigError(f"--out {out} is one of a run's own files. Choose another name.")
    if out.exists() and prefixes and prefixes.exists() and out.samefile(prefixes):
        raise ConfigError(f"--out {out} would overwrite the prefixes. Choose another name.")
    if out.exists() and not (out.is_file() and re.match(own_output, _opening(out))):
        raise ConfigError(
            f"--out {out} exists, and is no earlier output of this command. Choose another name."
        )


def _opening(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(4096).decode(errors="replace")


def emit(arguments: Namespace, form: str, whole: Any, rows: Rows, readable: str | None = None) -> None:
    """JSON gets the `whole`, CSV and TSV the `rows`, and a terminal the `readable` text or else the rows."""
    if form == ".json":
        text = json.dumps(whole, indent=1, ensure_ascii=False) + "\n"
    elif form == "table":
        text = (readable or plain_table(rows)) + "\n"
    else:
        text = to_csv(rows, "\t" if form == ".tsv" else ",")
    if arguments.out:
        arguments.out.parent.mkdir(parents=True, exist_ok=True)
        write_text(arguments.out, text)
        progress.note(f"Wrote {len(rows):,} rows to {arguments.out}.")
    else:
        sys.stdout.write(text)
