"""`dmhant seeds`."""

from argparse import Namespace
from typing import Any

from dmhant.cli.arguments import asking_command, count, run_asked
from dmhant.cli.output import add_output, chosen_form, emit
from dmhant.util import progress
from dmhant.util.errors import ConfigError

OWN_OUTPUT = (
    r'user[,\t]score[,\t]method\n|Method[,\t]Validation|\[\n \{\n  "user": .*\n  "score": |\{\n "count": '
)


def add_to(commands: Any) -> None:
    parser = asking_command(
        commands, "seeds", seeds, "Choose the users whose cascades will reach the most others"
    )
    parser.add_argument("--count", type=count, default=10, help="how many users (default: 10)")
    parser.add_argument("--text", help="choose for one item that says this")
    parser.add_argument("--backtest", action="store_true", help="give each method's reach on later cascades")
    add_output(parser)


def seeds(arguments: Namespace) -> None:
    form = chosen_form(arguments, OWN_OUTPUT)
    if arguments.backtest and arguments.text:
        raise ConfigError("--backtest judges seeds on all later cascades, so it takes no --text.")
    run = run_asked(arguments)
    if arguments.backtest:
        found = run.backtest_seeds(arguments.count)
        rows = [
            {
                "Method": name,
                "Validation": reach,
                "Test": found["test"][name],
                "Chosen": "yes" * (name == found["chosen"]),
            }
            for name, reach in found["valid"].items()
        ]
        emit(arguments, form, found, rows)
    else:
        rows = run.seeds(arguments.count, text=arguments.text).to_dict("records")
        emit(arguments, form, rows, rows)
    progress.note(
        "Reach is the distinct users who join a seed's cascades. It is observed, and not the effect "
        "of asking anyone to post."
    )
