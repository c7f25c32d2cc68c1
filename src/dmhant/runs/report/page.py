"""From a run to its report, and from a report to a file."""

import base64
import io
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from dmhant.models.registry import spec_of
from dmhant.runs.report import accuracy, examples, growth, log
from dmhant.runs.report.parts import Reported, Section
from dmhant.util.errors import ConfigError
from dmhant.util.files import write_text
from dmhant.util.version import VERSION

MAKER = '<meta name="generator" content="dmhant report">'  # Only a file with this is overwritten.
_UNTESTED = Section(
    "How good is the model?",
    "This run keeps no events back to test on.",
    ["For figures, train one that does, as in “dmhant train data.path=events.csv”."],
)


class Report(str):
    """A whole HTML page that needs no network. A notebook shows it."""

    def _repr_html_(self) -> str:
        """The page's body has its own styles, which reach nothing outside it."""
        return re.split("</?body>", self)[1]

    def __repr__(self) -> str:
        return f"<Report: {len(self):,} characters of HTML>"


def report_of(run: Reported, observe: Any = None, horizon: Any = None) -> Report:
    if (observe is None) != (horizon is None):
        raise ConfigError("Give both `observe` and `horizon` for the backtest, or neither.")
    sections = [log.the_data(run), _UNTESTED, log.starters(run)]
    if run.data.splits.test.n_targets:
        forecasts = growth.forecasts(run, observe, horizon)  # First, as it may refuse the window.
        breakdown = run.breakdown(list(accuracy.SLICINGS_SHOWN))
        strengths, trust = accuracy.strengths(breakdown["by"]), accuracy.trust(breakdown["calibration"])
        sections[1:2] = accuracy.against_rules(run), strengths, trust, forecasts
        sections.append(examples.examples(run))
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "data_url": _data_url}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    model, dataset = spec_of(run.config.model.name).label, run.data.dataset.name
    return Report(
        template.render(
            maker=MAKER,
            model=model,
            dataset=dataset,
            sections=sections,
            summary=run.summary(),
            version=VERSION,
        )
    )


def _data_url(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=160, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"


def refuse_to_overwrite(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"A report is an HTML file, so its name should end in .html; got {out}.")
    if out.exists() and not (
        out.is_file() and (not out.stat().st_size or MAKER.encode() in out.read_bytes())
    ):
        raise ConfigError(f"{out} exists, and is no earlier report. Choose another name.")


def write(report: Report, out: Path) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    write_text(out, report)
