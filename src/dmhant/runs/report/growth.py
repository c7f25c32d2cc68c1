"""The section on forecasts: a backtest in plain words."""

from typing import Any

import numpy as np

from dmhant.data.prepared import Prepared
from dmhant.evidence.explain import span_in_words
from dmhant.forecast.backtest import OURS
from dmhant.forecast.periods import Periods
from dmhant.runs.forecasting import why_no_forecasts
from dmhant.runs.report import pictures
from dmhant.runs.report.parts import Block, Picture, Reported, Section
from dmhant.util.errors import DataError, RunError
from dmhant.util.text import counted

TITLE = "Can it forecast how far a cascade will grow?"
ENOUGH_CASCADES = 30
# The shares of the training cascades' joiners who come within the default window, and by the horizon's end
OBSERVED, FORESEEN = 0.25, 0.9
_ROUND_SECONDS = np.concatenate([
    [1, 10, 30], 60 * np.array([2, 5, 10, 30]), 3600 * np.array([1, 2, 3, 6, 12]),
    86_400 * np.array([1, 2, 3, 7, 14, 30, 60, 90, 180, 365]),
])  # fmt: skip


def usual_window(data: Prepared) -> tuple[float, float]:
    """An observed time and a horizon that suit the training cascades, and leave half the test period."""
    periods, unit = Periods.of(data), data.dataset.seconds_per_unit
    ages = periods.train.joiner_ages()
    if not len(ages):
        raise DataError("No training cascade grew after its first moment, so there is no growth to forecast.")
    room = (periods.test.end - periods.test.begin) / 2 if data.context.clock == "absolute" else np.inf
    observe, end = np.minimum(np.quantile(ages, [OBSERVED, FORESEEN]), [room / 4, room])
    return _rounded_down(observe, unit), _rounded_down(max(end - observe, observe), unit)


def _rounded_down(span: float, seconds_per_unit: float | None) -> float:
    shorter = _ROUND_SECONDS[span * (seconds_per_unit or 0) >= _ROUND_SECONDS]
    return float(shorter[-1] / seconds_per_unit) if len(shorter) else float(span)


def forecasts(run: Reported, observe: Any, horizon: Any) -> Section:
    """A window that was asked for must work. Of the usual one, the section says why it does not."""
    if observe is not None:
        return _backtest(run.backtest(observe=observe, horizon=horizon), run.data.dataset.seconds_per_unit)
    try:
        if not run.forecaster:
            raise RunError(why_no_forecasts(run.config, run.model))
        observe, horizon = usual_window(run.data)
        return _backtest(run.backtest(observe=observe, horizon=horizon), run.data.dataset.seconds_per_unit)
    except (DataError, RunError) as error:
        return Section(TITLE, "That cannot be tested on this run.", [str(error)])


def _backtest(found: dict[str, Any], seconds_per_unit: float | None) -> Section:
    errors = {name: figure["mean"] for name, figure in found["msle"].items()}
    rival = min(found["msle_less_ours"], key=errors.__getitem__)
    gap, coverage = found["msle_less_ours"][rival], found["interval"]["coverage"]["mean"]
    standing = "smaller than" if gap["low"] > 0 else "larger than" if gap["high"] < 0 else "within noise of"
    answer = (
        f"Its error is {standing} that of the best usual method ({rival}). Its 80% intervals held the true "
        f"count for {coverage:.0%} of the cascades."
    )
    if found["cascades"] < ENOUGH_CASCADES:
        answer = f"There are too few test cascades to tell: {found['cascades']}."
    observe, horizon = (span_in_words(found[key], seconds_per_unit) for key in ("observe", "horizon"))
    anyone = {name: figure["mean"] for name, figure in found["anyone"].items()}
    blocks: list[Block] = [
        f"Each of {counted(found['cascades'], 'test cascade')} was watched for {observe}. The forecast then "
        f"said how many would join in the next {horizon}, and who. It expected someone to join "
        f"{anyone['predicted']:.0%} of them, and that happened to {anyone['observed']:.0%}.",
        Picture(
            pictures.bars({"Error in the number of joiners: less is better": errors}, ".2f", ours=OURS),
            "The forecast's error beside that of the usual methods",
        ),
        "The error is the mean squared difference of log₂(1 + joiners), known as MSLE. At 1, a forecast is "
        "typically off by a factor of two. Counts are whole numbers, so small ones fall in an 80% interval "
        "more often than that.",
    ]
    if found["joiners"]:
        recalls = {name: figure["mean"] for name, figure in found["recall@100"].items()}
        panel = {"Joiners who were among the 100 likeliest users: more is better": recalls}
        blocks.append(Picture(pictures.bars(panel, ".0%", ours=OURS), "The share of joiners who were named"))
    return Section(TITLE, answer, blocks)
