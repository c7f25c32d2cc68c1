"""`dmhant predict`."""

import json
import sys
from argparse import Namespace
from typing import Any

from dmhant.util import progress
from dmhant.util.errors import ConfigError
from dmhant.util.files import write_text
from dmhant.util.text import plain_table, to_csv

FORMS = (".csv", ".tsv", ".json")


def predict(arguments: Namespace) -> None:
    form = _form(arguments)
    if arguments.cascades and (arguments.times or arguments.cascade):
        raise ConfigError("--times and --cascade go with --users; a --cascades file holds its own.")

    from dmhant.runs.run import load

    run = load(arguments.run, arguments.device)
    options = {"top": arguments.top, "explain": arguments.explain, "memory": arguments.memory}
    if arguments.cascades:
        table = run.predict_many(arguments.cascades, **options)
    else:
        table = run.predict(arguments.users, arguments.times, cascade=arguments.cascade, **options)
    if table.empty:
        progress.note("Every user is already in the cascade.")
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
    if out and (out.is_dir() or out.resolve().parent == arguments.run.resolve() and out.exists()):
        raise ConfigError(f"--out {out} is a folder or one of the run's own files. Choose another name.")
    if out and arguments.cascades and out.resolve() == arguments.cascades.resolve():
        raise ConfigError(f"--out {out} would overwrite the prefixes. Choose another name.")
    if arguments.json or arguments.csv:
        return ".json" if arguments.json else ".csv"
    if out and out.suffix.lower() not in FORMS:
        raise ConfigError(f"--out should end in {', '.join(FORMS)}, or come with --json or --csv; got {out}.")
    return out.suffix.lower() if out else "table"


def _rendered(rows: list[dict[str, Any]], form: str) -> str:
    if form == ".json":
        return json.dumps(rows, indent=1, ensure_ascii=False) + "\n"
    flat = [{key: value for key, value in row.items() if key != "evidence"} for row in rows]
    return plain_table(flat) + "\n" if form == "table" else to_csv(flat, "\t" if form == ".tsv" else ",")
