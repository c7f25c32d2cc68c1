"""Write docs/results.md, and the marked blocks of README.md and docs/*.md, from the committed results.

python scripts/update_docs.py [--check]
"""

import argparse
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import benchmark

from dmhant.evaluation.metrics import label
from dmhant.experiments import forecast_study
from dmhant.experiments.report.claims import claim_line
from dmhant.experiments.report.markup import ReportTable
from dmhant.experiments.report.output import legend, markdown, missing_line, read
from dmhant.experiments.report.tables import figure_tables, grouped, interval_tables, mean_and_sd, title_of
from dmhant.experiments.results import Results, Row
from dmhant.experiments.study import STUDIES
from dmhant.models.registry import MODELS
from dmhant.training.config import read_yaml
from dmhant.util.errors import ConfigError, suggestion
from dmhant.util.files import write_text
from dmhant.util.text import counted

ROOT = Path(__file__).parents[1]
SHIPPED = {name: read_yaml(name, STUDIES) for name in read_yaml("all", STUDIES)["studies"]}
FORECASTS = [
    name for name in SHIPPED if "windows" in SHIPPED[name]
]  # Their results have a form of their own.
BLOCK = re.compile(r"^(<!-- results: (\S+) -->\n)(?:(?!<!-- results: ).)*?^(<!-- end -->)", re.M | re.S)
KINDS = ("DMHANT+", "DMHANT", "Best comparison method", "Best simple rule")
Found = dict[str, Results]


def headline(rows: list[Row]) -> list[ReportTable]:
    """Our two models, and for each data set the comparison method and the rule that validation prefers."""

    def kind(row: Row) -> str:
        if row["label"] in ("DMHANT+", "DMHANT"):
            return row["label"]
        return KINDS[3] if MODELS[row["model"]].simple else KINDS[2]

    sets = grouped(row for row in rows if row["runs"])
    best = {
        (name, dataset): max(rivals, key=lambda row: row["valid"]["mean"])
        for dataset, members in sets.items()
        for name, rivals in grouped(members, kind).items()
    }

    def cells(name: str, text: Callable[[Row], str]) -> list[str]:
        return [name, *(text(best[name, dataset]) if (name, dataset) in best else "–" for dataset in sets)]

    def figure(metric: str, row: Row) -> str:
        return mean_and_sd(row["test"]["users"][metric], 1)

    def named(row: Row) -> str:
        return row["label"] + " (live)" * (row["memory"] == "live")

    lines = [
        [label(metric) * (name == KINDS[0]), *cells(name, partial(figure, metric))]
        for metric in ("hits@10", "hits@100", "map@100")
        for name in KINDS
    ]
    lines += [["Which" * (name == KINDS[2]), *cells(name, named)] for name in KINDS[2:]]
    lines += [["Memory", *cells(KINDS[0], lambda row: row["memory"])]]
    newcomers = cells(
        KINDS[0], lambda row: f"{100 * row['runs'][0]['test']['users'].get('newcomers', 0):.1f}"
    )
    lines += [["Newcomers", "A miss for all", *newcomers[1:]]]
    title = "Test figures in per cent. Those with a deviation are means over seeds; the others have one run"
    return [ReportTable(title, ["Metric", "Method", *map(title_of, sets)], lines, labels=2)]


def beside_the_paper(rows: list[Row]) -> list[ReportTable]:
    lines, header = [], []
    for dataset, members in grouped(row for row in rows if row["label"] in ("DMHANT+", "DMHANT")).items():
        if any(row["published"] for row in members):
            for table in figure_tables(members[::-1], "published", bold=False):
                header = ["Data", *table.header]
                lines += [[title_of(dataset) * (not number), *line] for number, line in enumerate(table.rows)]
    return [ReportTable("Under the published accounting, in per cent", header, lines, labels=3)] * bool(lines)


def against_reference(rows: list[Row]) -> list[ReportTable]:
    """One line of MAP@100 for each method, with its ratio to the first row's."""
    sets = grouped(row for row in rows if row["runs"])

    def cell(label: str, members: list[Row]) -> str:
        first, *_ = figures = [row["test"]["users"]["map@100"] for row in members]
        found = {row["label"]: figure for row, figure in zip(members, figures, strict=True)}.get(label)
        ratio = f" ({found['mean'] / first['mean']:.0%})" if found and found is not first else ""
        return mean_and_sd(found, 2) + ratio if found else "–"

    labels = dict.fromkeys(row["label"] for row in rows)
    lines = [[label, *(cell(label, members) for members in sets.values())] for label in labels]
    title = "Test MAP@100 in per cent, and as a share of the first row's"
    return [ReportTable(title, ["Method", *map(title_of, sets)], lines, labels=1)]


def study_block(study: str, tables: Callable[[list[Row]], list[ReportTable]], found: Found) -> str:
    parts = [table.markdown() for table in tables(found[study]["rows"])] if study in found else []
    if not parts:
        return f"Not run yet: `dmhant reproduce {study}`."
    versions = " and ".join(entry.partition(",")[0] for entry in found[study]["versions"])
    return "\n\n".join([*parts, f"From `dmhant reproduce {study}`, with {versions}."])


def benchmark_block(part: dict[str, Any]) -> str:
    table = "\n".join(benchmark.lines(part["rows"]))
    return f"{table}\n\nWith dmhant {part['versions']['dmhant']}, on {counted(part['threads'], 'thread')}."


def claims(found: Found) -> str:
    return "\n".join(
        f"- {claim_line(study['claim'], found.get(name))}"
        for name, study in SHIPPED.items()
        if "claim" in study
    )


_VIEWS: dict[str, Callable[[list[Row]], list[ReportTable]]] = {
    "": partial(figure_tables, accounting="users"),
    "-published": partial(figure_tables, accounting="published"),
    "-intervals": interval_tables,
    "-ratios": against_reference,
}
BLOCKS: dict[str, Callable[[Found], str]] = {
    **{study + view: partial(study_block, study, _VIEWS[view]) for study in SHIPPED for view in _VIEWS},
    "headline": partial(study_block, "strict", headline),
    "plus-published": partial(study_block, "plus", beside_the_paper),
    "claims": claims,
}


def results_page(found: Found) -> str:
    absent = ", ".join(f"`{name}`" for name in SHIPPED if name not in (*found, *FORECASTS))
    unfinished = ", ".join(f"`{name}`" for name, results in found.items() if missing_line(results))
    parts = [
        "# Results",
        "`python scripts/update_docs.py` writes this page from the files under `results/`. "
        "[Experiments](experiments.md) says how to run the studies, and how a claim is judged.",
        "The first three studies apply the [evaluation rules](evaluation.md#rules). The others follow the "
        "literature's protocol, under which a model with a memory can look up copied posts on Android and "
        "Christianity; do not read DMHANT+'s lead there as skill.",
        absent and f"Not run yet: {absent}.",
        unfinished and f"Partly run: {unfinished}.",
        legend(list(found.values())) if found else "",
        "## The paper's claims",
        claims(found),
        *(markdown(results, 2, f"../results/{name}/") for name, results in found.items()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def stale(root: Path = ROOT) -> dict[Path, str]:
    """The pages that differ from what the results give, with their right text."""
    found = {name: results for name in SHIPPED if (results := read(root / "results" / name))}

    makers = {name: partial(block, found) for name, block in BLOCKS.items()}
    for record in root.glob(f"results/*/{forecast_study.FILE}"):
        makers[record.parent.name] = partial(forecast_study.markdown, json.loads(record.read_text("utf-8")))
    for record in root.glob("results/benchmark.json"):
        for name, part in json.loads(record.read_text("utf-8")).items():
            makers[f"benchmark-{name}"] = partial(benchmark_block, part)

    def filled(page: Path, match: re.Match[str]) -> str:
        if match[2] not in makers:
            raise ConfigError(f"{page.name}: no block is named {match[2]!r}.{suggestion(match[2], makers)}")
        return f"{match[1]}\n{makers[match[2]]()}\n\n{match[3]}"

    now = {page: page.read_text("utf-8") for page in (*root.glob("README.md"), *root.glob("docs/*.md"))}
    right = {}
    for page, text in now.items():
        right[page], blocks = BLOCK.subn(partial(filled, page), text)
        if blocks != len(re.findall("^<!-- results:", text, re.M)):
            raise ConfigError(
                f"{page.name}: a block needs a line `<!-- results: NAME -->` and one `<!-- end -->`."
            )
    right[root / "docs" / "results.md"] = results_page(found)
    return {page: text for page, text in right.items() if text != now.get(page)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is stale")
    check = parser.parse_args().check
    try:
        pages = stale()
    except ConfigError as error:
        parser.error(str(error))
    for page, text in pages.items():
        print(f"{'Stale' if check else 'Updated'}: {page.relative_to(ROOT)}")
        if not check:
            write_text(page, text)
    return int(check and bool(pages))


if __name__ == "__main__":
    sys.exit(main())
