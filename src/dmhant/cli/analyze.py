"""`dmhant analyze`."""

from argparse import Namespace

from dmhant.runs import analysis
from dmhant.runs.run import load
from dmhant.util import progress
from dmhant.util.text import plain_table


def analyze(arguments: Namespace) -> None:
    tables = analysis.analyze(load(arguments.run, arguments.device), arguments.top)
    out = arguments.out or arguments.run / "analysis"
    analysis.write(tables, out)
    print("\n\n".join(f"{table.title}\n{plain_table(table.rows)}" for table in tables.values()))
    progress.note(f"The tables and analysis.png are in {out}.")
