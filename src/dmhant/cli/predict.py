"""`dmhant predict`."""

from argparse import Namespace
from typing import Any

from dmhant.cli.arguments import add_prefixes, asking_command, check_prefixes, count, run_asked
from dmhant.cli.output import add_output, chosen_form, emit
from dmhant.util import progress

# How this command's CSV, TSV and JSON begin
OWN_OUTPUT = (
    r"(cascade[,\t]rank[,\t])?user[,\t]probability([,\t]someone_new)?([,\t]explanation)?\n"
    r'|\[\n \{\n(  "cascade": .*\n  "rank": 1,\n)?  "user": .*\n  "probability": '
)


def add_to(commands: Any) -> None:
    parser = asking_command(commands, "predict", predict, "Rank the next users of a cascade")
    add_prefixes(parser)
    parser.add_argument("--top", type=count, default=10, help="how many users (default: 10)")
    parser.add_argument("--explain", action="store_true", help="give the evidence behind each user")
    parser.add_argument(
        "--memory",
        choices=["all", "evaluation"],
        default="all",
        help="count from all events, or the evaluator's",
    )
    add_output(parser)


def predict(arguments: Namespace) -> None:
    form = chosen_form(arguments, OWN_OUTPUT)
    check_prefixes(arguments)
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
    rows = table.to_dict("records")
    emit(arguments, form, rows, [{key: row[key] for key in row if key != "evidence"} for row in rows])
