"""A study's output folder: JSON, CSV, Markdown, LaTeX and plots."""

import json
import shutil
from pathlib import Path
from typing import Any

from dmhant.evaluation.metrics import METRICS
from dmhant.evaluation.published import ACCOUNTINGS
from dmhant.experiments.report.claims import claim_line
from dmhant.experiments.report.markup import as_code, as_markdown
from dmhant.experiments.report.paper import paper_tables
from dmhant.experiments.report.plots import plots_of
from dmhant.experiments.report.tables import LEGEND, grouped, name_of, tables_of, title_of
from dmhant.experiments.results import COSTS, Results, Row
from dmhant.training.identity import key_of
from dmhant.util import progress
from dmhant.util.errors import RunError
from dmhant.util.files import PARTIAL, whole_file, write_text
from dmhant.util.text import write_csv

RESULTS = "results.json"
_PACKAGES = r"% Needs \usepackage{booktabs,adjustbox}."
_PAPER_FILES = ("accuracy.tex", "cost.tex", "paper.md")


def read(folder: Path) -> Results | None:
    """The results that `write` left in a folder, if it did."""
    try:
        results = json.loads((folder / RESULTS).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return results if isinstance(results, dict) and {"study", "rows", "plots"} <= results.keys() else None


def refuse_if_foreign(folder: Path) -> None:
    if folder.exists() and not read(folder) and any(file.suffix != PARTIAL for file in folder.iterdir()):
        raise RunError(f"{folder} holds other files than a study's results. Choose another --out.")


def write(results: Results, folder: Path, backups: Path) -> None:
    """Write every file. Earlier results with runs that these lack are first copied into `backups`."""
    refuse_if_foreign(folder)
    plots = plots_of(results)
    results["plots"] = list(plots)
    if earlier := read(folder):
        if _runs(earlier) - _runs(results):
            copy = shutil.copytree(folder, backups / key_of(earlier), dirs_exist_ok=True)
            progress.note(f"{folder} had runs that the new results lack; it is kept as {copy}.")
        for path in folder.iterdir():
            is_plot = path.stem in earlier["plots"] and path.suffix in (".png", ".pdf")
            if is_plot or path.name in _PAPER_FILES:
                path.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / RESULTS, _json(results))
    write_csv(_csv_rows(results), folder / "results.csv")
    write_text(folder / "results.md", f"{markdown(results)}\n\n{legend([results])}\n")
    preamble = f"{_PACKAGES}\n% {LEGEND}"
    write_text(
        folder / "results.tex", "\n\n".join([preamble, *(t.latex() for t in tables_of(results))]) + "\n"
    )
    if tables := paper_tables(results):
        write_text(folder / "paper.md", "\n\n".join(table.markdown() for table in tables.values()) + "\n")
    for name, table in tables.items():
        write_text(folder / f"{name}.tex", f"{_PACKAGES}\n{table.latex()}\n")
    for name, figure in plots.items():
        # Without a date, the same results give the same bytes.
        for kind, metadata in {"png": {}, "pdf": {"CreationDate": None}}.items():
            with whole_file(folder / f"{name}.{kind}") as file:
                figure.savefig(file, format=kind, dpi=130, metadata=metadata)


def _runs(results: Results) -> set[str]:
    """Other metrics of the same ranks do not make another run."""
    return {
        key_of(run["key"], [run["test"]["users"][metric] for metric in METRICS])
        for row in results["rows"]
        for run in row["runs"]
    }


def _json(results: Results) -> str:
    """A line for each row, which keeps the file short and its changes readable."""
    head = json.dumps({key: value for key, value in results.items() if key != "rows"}, indent=1)
    rows = ",\n".join(f"  {json.dumps(row)}" for row in results["rows"])
    return f'{head[:-2]},\n "rows": [\n{rows}\n ]\n}}\n'


def run_lines(row: Row, accounting: str) -> list[dict[str, Any]]:
    """Each of a row's runs as flat values, with its test figures under this accounting."""
    return [
        _identity(row)
        | {"seed": run["seed"], **run["test"][accounting]}
        | {key: run[key] for key in ("valid", "epochs", "seconds", *COSTS) if key in run}
        | {"memory": row["memory"]}
        for run in row["runs"]
    ]


def _identity(row: Row) -> dict[str, Any]:
    return {"dataset": row["dataset"], "method": row["label"], "model": row["model"], **row["point"]}


def _csv_rows(results: Results) -> list[dict[str, Any]]:
    """A line for each run and accounting, and for each published row."""
    lines = []
    for row in results["rows"]:
        start = _identity(row)
        for accounting in row["test"]:
            ours = start | {"source": "ours", "accounting": accounting}
            lines += [ours | line for line in run_lines(row, accounting)]
        if theirs := row["published"]:
            figures = {key: theirs[key] for key in ("accounting", *METRICS, "note") if key in theirs}
            source = f"published: {theirs['published_in']}"
            lines.append(start | {"method": theirs["label"], "source": source} | figures)
    return lines


def missing_line(results: Results) -> str:
    """Which rows and seeds are not finished, in Markdown; empty if all are."""
    parts = []
    for dataset, rows in grouped(results["rows"]).items():
        gaps = [
            name_of(row)
            + (f" (seed {', '.join(map(str, row['missing']))})" if row["runs"] else " (all seeds)")
            for row in rows
            if row["missing"]
        ]
        if gaps:
            listed = "; ".join(gaps) if any(row["runs"] for row in rows) else "every row"
            parts.append(as_markdown(f"On {title_of(dataset)}: {listed}."))
    return " ".join(["**Not finished.**", *parts]) if parts else ""


def markdown(results: Results, level: int = 1, plots_at: str | None = "") -> str:
    """A study's page, with a heading of this level. `plots_at` starts links to plots; None omits them."""
    rows = results["rows"]
    prints = dict.fromkeys(f"{title_of(row['dataset'])} {row['fingerprint']}" for row in rows)
    facts = {"Data fingerprints": prints, "Versions": results["versions"], "Hardware": results["hardware"]}
    provenance = [f"- Command: {as_code(results['command'])}"]
    provenance += [f"- {name}: {as_markdown('; '.join(values))}" for name, values in facts.items() if values]
    parts = [
        f"{'#' * level} {as_markdown(results['title'])}",
        as_markdown(results["about"]),
        results["claim"] and claim_line(results["claim"], results),
        missing_line(results),
        *(f"![{name}]({plots_at}{name}.png)" for name in results["plots"] if plots_at is not None),
        *(table.markdown() for table in tables_of(results)),
        "\n".join(provenance),
    ]
    return "\n\n".join(filter(None, parts))


def legend(studies: list[Results]) -> str:
    """How to read the tables of these studies."""
    published = any("published" in row["test"] for results in studies for row in results["rows"])
    return " ".join([LEGEND] + [ACCOUNTINGS] * published)
