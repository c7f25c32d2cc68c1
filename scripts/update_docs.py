"""Write the generated pages, and the marked blocks of README.md and docs/*.md, from results and code.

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
import reference_pages

from dmhant.evaluation.metrics import METRICS, label
from dmhant.experiments import forecast_study
from dmhant.experiments.report.claims import claim_line
from dmhant.experiments.report.markup import Italic, ReportTable
from dmhant.experiments.report.output import missing_line, read
from dmhant.experiments.report.tables import (
    grouped,
    mean_and_sd,
    own_figure,
    protocol_tables,
    published_figure,
    title_of,
)
from dmhant.experiments.results import Results, Row
from dmhant.experiments.study import STUDIES
from dmhant.models.registry import MODELS
from dmhant.training.config import read_yaml
from dmhant.util.errors import ConfigError, suggestion
from dmhant.util.files import write_text
from dmhant.util.text import counted

ROOT = Path(__file__).parents[1]
SHIPPED = {name: read_yaml(name, STUDIES) for name in read_yaml("all", STUDIES)["studies"]}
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

    lines = [
        [label(metric) * (name == KINDS[0]), *cells(name, partial(figure, metric))]
        for metric in ("hits@10", "map@100")
        for name in KINDS
    ]
    lines += [["Which" * (name == KINDS[2]), *cells(name, lambda row: row["label"])] for name in KINDS[2:]]
    title = "Test figures in per cent, with the standard deviation over seeds where several ran"
    return [ReportTable(title, ["Metric", "Method", *map(title_of, sets)], lines, labels=2)]


def beside_the_paper(rows: list[Row]) -> list[ReportTable]:
    lines = []
    for dataset, members in grouped(row for row in rows if row["runs"]).items():
        found = {row["label"]: row for row in members}
        if theirs := found.get("DMHANT", {}).get("published"):
            lines.append(
                [title_of(dataset), Italic("The paper"), *(published_figure(theirs, m) for m in METRICS)]
            )
            lines += [
                ["", name, *(f"{100 * found[own]['test']['published'][m]['mean']:.2f}" for m in METRICS)]
                for own, name in {"DMHANT": "Our DMHANT", "DMHANT+": "DMHANT+"}.items()
                if own in found
            ]
    title = "Test figures in per cent, counted as the paper counts; ours are means over seeds"
    return [ReportTable(title, ["Data", "Method", *map(label, METRICS)], lines, labels=2)] * bool(lines)


def beside_sieve(rows: list[Row]) -> list[ReportTable]:
    """Each method's Hits@10 under the strict evaluation, under SIEVE's protocol, and in SIEVE's table."""

    def cells(strict: Row, stated: Row) -> list[str]:
        ours = [own_figure(row, "hits@10", 1) for row in (strict, stated)]
        return [*ours, published_figure(stated["published"], "hits@10", 1)]

    sets = [*map(title_of, grouped(rows))]
    lines = [
        [name, *(cell for pair in grouped(members).values() for cell in cells(*pair))]
        for name, members in grouped(rows, lambda row: row["label"]).items()
    ]
    header = ["Method", *["strict", "SIEVE's", "published"] * len(sets)]
    return [ReportTable("Test Hits@10 in per cent", header, lines, groups=sets)]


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
    return "\n\n".join([*parts, f"From `dmhant reproduce {study}`, with {versions_of(found[study])}."])


def versions_of(results: Results) -> str:
    return " and ".join(entry.partition(",")[0] for entry in results["versions"])


def benchmark_block(part: dict[str, Any]) -> str:
    table = "\n".join(benchmark.lines(part["rows"]))
    threads = counted(part["threads"], "thread")
    return f"{table}\n\nWith dmhant {part['versions']['dmhant']}, on {threads} with {part['vectors']}."


def claims(found: Found) -> str:
    return "\n".join(
        f"- {claim_line(study['claim'], found.get(name))}"
        for name, study in SHIPPED.items()
        if "claim" in study
    )


BLOCKS: dict[str, Callable[[Found], str]] = {
    "headline": partial(study_block, "strict", headline),
    "paper": partial(study_block, "tables", beside_the_paper),
    "protocol": partial(study_block, "protocol", lambda rows: protocol_tables(rows)[:1]),
    "recent": partial(study_block, "recent", beside_sieve),
    "content": partial(study_block, "content", against_reference),
    "pretrained": partial(study_block, "pretrained", against_reference),
    "claims": claims,
}


def results_index(root: Path, found: Found) -> str:
    def line(name: str) -> list[str]:
        title, results = SHIPPED[name]["title"], found.get(name)
        if not (root / "results" / name / "results.md").is_file():
            return [f"`{name}`", title, "Not run yet"]
        if results:
            made = versions_of(results) + ", in part" * bool(missing_line(results))
        else:
            record = root / "results" / name / forecast_study.FILE
            made = forecast_study.made_with(json.loads(record.read_text("utf-8")))
        return [f"`{name}`", f"[{title}]({name}/results.md)", made]

    parts = [
        "# Results",
        "Each folder is what `dmhant reproduce STUDY` wrote: tables, plots, and every run's figures. "
        "[Reproducing the paper](../docs/reproducing.md) explains them. `python scripts/update_docs.py` "
        "writes this list.",
        reference_pages.table(["Study", "Tables", "Made with"], [*map(line, SHIPPED)]),
    ]
    return "\n\n".join(parts) + "\n"


def stale(root: Path = ROOT) -> dict[Path, str]:
    """The pages that differ from what the results and the code give, with their right text."""
    found = {name: results for name in SHIPPED if (results := read(root / "results" / name))}

    makers = {name: partial(block, found) for name, block in BLOCKS.items()}
    for record in root.glob(f"results/*/{forecast_study.FILE}"):
        makers[record.parent.name] = partial(
            forecast_study.markdown, json.loads(record.read_text("utf-8")), slice(2)
        )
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
    right[root / "results" / "README.md"] = results_index(root, found)
    right[root / "docs" / "api.md"] = reference_pages.api_page()
    right[root / "docs" / "settings.md"] = reference_pages.settings_page()
    return {
        page: text for page, text in right.items() if not page.is_file() or text != page.read_text("utf-8")
    }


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
