"""`dmhant forecast`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from dmhant.cli.arguments import add_prefixes, asking_command, check_prefixes, count_or_zero, run_asked
from dmhant.cli.output import add_output, chosen_form, emit
from dmhant.util import progress
from dmhant.util.errors import ConfigError
from dmhant.util.files import whole_file

OWN_OUTPUT = (
    r'cascade[,\t]so_far[,\t]|Figure[,\t]Method[,\t]|(\[\n )?\{\n +"(cascade": .*\n +"so_far|observe)": '
)
PICTURES = (".png", ".svg", ".pdf")
MAKER = "dmhant forecast"  # A picture names it, and only such a picture is overwritten.


def add_to(commands: Any) -> None:
    parser = asking_command(commands, "forecast", forecast, "Forecast how many will join a cascade, and who")
    add_prefixes(parser).add_argument(
        "--backtest", action="store_true", help="score forecasts of the test cascades"
    )
    parser.add_argument(
        "--horizon", required=True, help="how far from now: a number, or a duration such as 90m or 7d"
    )
    parser.add_argument("--now", help="the present (default: the last of --times, or the end of the record)")
    parser.add_argument("--observe", help="with --cascades or --backtest: now is so long after each root")
    parser.add_argument("--top", type=count_or_zero, default=10, help="how many users (default: 10)")
    parser.add_argument("--explain", action="store_true", help="give each user's reasons for --cascades too")
    parser.add_argument(
        "--plot",
        nargs="?",
        type=Path,
        const=Path("forecast.png"),
        metavar="FILE",
        help="draw the growth and its band (default: forecast.png)",
    )
    add_output(parser)


def forecast(arguments: Namespace) -> None:
    form = chosen_form(arguments, OWN_OUTPUT)
    _check(arguments)
    run, options = run_asked(arguments), {key: getattr(arguments, key) for key in ("horizon", "now", "top")}
    if arguments.backtest:
        from dmhant.forecast.tables import backtest_rows, backtest_text

        found = run.backtest(observe=arguments.observe, horizon=arguments.horizon)
        emit(arguments, form, found, backtest_rows(found), backtest_text(found))
    elif arguments.cascades:
        records = run.forecast_many(
            arguments.cascades,
            observe=arguments.observe,
            items=arguments.items,
            explain=arguments.explain,
            **options,
        ).to_dict("records")
        emit(arguments, form, records, [*map(_flat, records)])
    else:
        one = run.forecast(
            arguments.users,
            arguments.times,
            cascade=arguments.cascade,
            text=arguments.text,
            explain=True,
            **options,
        )
        emit(arguments, form, dict(one), [_flat(one)], repr(one))
        if picture := arguments.plot:
            picture.parent.mkdir(parents=True, exist_ok=True)
            with whole_file(picture) as file:
                one.plot().savefig(
                    file, format=picture.suffix[1:].lower(), dpi=150, metadata={"Creator": MAKER}
                )
            progress.note(f"The plot is in {picture}.")


def _check(arguments: Namespace) -> None:
    is_single, picture = not (arguments.backtest or arguments.cascades), arguments.plot
    if not arguments.backtest:
        check_prefixes(arguments)
    elif arguments.observe is None or any(
        getattr(arguments, key) for key in ("now", "cascade", "times", "text", "items")
    ):
        raise ConfigError("--backtest takes --observe and --horizon, and finds its own cascades.")
    if is_single and arguments.observe is not None:
        raise ConfigError("--observe goes with --cascades or --backtest. For one cascade, give --now.")
    if picture and not (is_single and picture.suffix.lower() in PICTURES):
        raise ConfigError(f"--plot draws one cascade, into a file that ends in {', '.join(PICTURES)}.")
    if picture and picture.exists() and not (picture.is_file() and MAKER.encode() in picture.read_bytes()):
        raise ConfigError(
            f"--plot {picture} exists, and is no earlier plot of this command. Choose another name."
        )


def _flat(record: Any) -> dict[str, Any]:
    """With the users in one cell."""
    users = (
        f"{entry['user']} ({entry['probability']:.2g}) {entry.get('explanation', '')}"
        for entry in record["users"]
    )
    return {**record, "cascade": record["cascade"] or "", "users": "; ".join(map(str.strip, users))}
