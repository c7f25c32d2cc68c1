"""Tables, claims, plots and docs, from made-up ranks whose order of merit is known."""

import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import update_docs
from matplotlib.colors import to_hex

from dmhant.data.load import load
from dmhant.evaluation import Ranks
from dmhant.experiments.report import output
from dmhant.experiments.report.claims import claim_line
from dmhant.experiments.report.markup import Bold, ReportTable, as_code, as_latex
from dmhant.experiments.report.paper import accuracy_table, cost_table, paper_tables
from dmhant.experiments.report.plots import plots_of
from dmhant.experiments.report.tables import figure_tables, title_of
from dmhant.experiments.results import Entrant, results_of
from dmhant.experiments.store import Record
from dmhant.experiments.study import plans_of
from dmhant.util.errors import ConfigError

TARGETS = 200


def unpadded(text):
    return re.sub(" +", " ", text)


def record(hits, seed, shift=0):
    """A run that ranks `hits` targets first, from number `shift` on, and misses the others."""
    better = np.roll(np.where(np.arange(TARGETS) < hits, 0, 500), shift)
    ranks = Ranks(better, np.zeros(TARGETS, int), np.arange(TARGETS) // 2)
    both = {"users": ranks.metrics(), "published": ranks.metrics()}
    facts = {
        "config": {"seed": seed},
        "metrics": {"valid": both, "test": both},
        "epochs": 1,
        "seconds": 1.0,
        "memory": "frozen",
        "parameters": 1234,
        "peak_bytes": (10 + 2 * seed) * 2**20,
    }
    return Record(facts | {"versions": {"dmhant": "0"}, "hardware": "abacus"}, dict.fromkeys(both, ranks))


@pytest.fixture
def made_up(tiny):
    """A study's results, where `hits(variant)` has each seed's number of hits. Rows hit other targets."""
    dataset = load(tiny.data)

    def make(study, hits, **narrow):
        (plan,) = plans_of(study, **narrow)
        entrants = []
        for number, variant in enumerate(plan.variants):
            records = {f"{number}-{s}": record(n, s, 7 * (number % 5)) for s, n in enumerate(hits(variant))}
            entrants.append(Entrant(variant, variant.config, dataset, records))
        return results_of(replace(plan, study=plan.study.model_copy(update={"statistics": {}})), entrants)

    return make


def test_the_best_is_marked_with_all_that_are_within_noise_of_it(made_up):
    hits = {"DMHANT": [100, 104], "w/o GCN": [99], "w/o HANT": [40]}
    results = made_up("ablation", lambda v: hits.get(v.label, []), datasets=["android"], seeds=2)
    text = unpadded(figure_tables(results["rows"], "users")[0].markdown())
    assert "| DMHANT | frozen | 2 | **51.00 ± 1.41** |" in text
    assert "| w/o GCN | frozen | 1 of 2 | **49.50** |" in text
    assert "| w/o HANT | frozen | 1 of 2 | 20.00 |" in text
    assert "| w/o ATT | – | 0 of 2 | – |" in text
    figure = results["rows"][1]["test"]["users"]["hits@10"]
    assert figure["low"] < figure["difference"] == pytest.approx(0.2 - 0.51)
    assert figure["difference"] < figure["high"] < 0


def test_published_rows_stand_only_beside_what_they_measured(made_up):
    results = made_up("tables", lambda v: [50], datasets=["douban"], models=["inf-vae", "h-diffu"])
    (users,), (published,) = (figure_tables(results["rows"], name) for name in ("users", "published"))
    assert "published" not in users.markdown()
    assert [line[0] for line in published.rows] == [
        "Inf-VAE",
        "Inf-VAE, published †",
        "H-Diffu (reconstruction)",
        "H-Diffu, published",
    ]
    assert "| *8.94* | *22.03* |" in unpadded(published.markdown())
    assert "Misprint" in published.notes[0]
    for study, narrow in {"sensitivity": ["douban"], "ablation": ["tiny.yaml"]}.items():
        assert not any(row["published"] for row in made_up(study, lambda v: [], datasets=narrow)["rows"])


@pytest.mark.parametrize(
    ("hits", "verdict"),
    [
        ({}, "held"),
        ({"w/o ATT": []}, "held so far"),
        ({"w/o ATT": [101]}, "within noise"),
        ({"w/o ATT": [160]}, "did not hold"),
        ({"DMHANT": []}, "not run yet"),
    ],
)
def test_verdicts(made_up, hits, verdict):
    results = made_up(
        "ablation", lambda v: ({"DMHANT": [100]} | hits).get(v.label, [30]), datasets=["android"]
    )
    line = claim_line("modules", results)
    assert line.startswith(f"**Each module helps: {verdict}.**")
    assert ("Only the chosen data sets" in line) == (verdict != "not run yet")
    assert ("behind w/o ATT on Android" in line) == (verdict == "did not hold")


@pytest.mark.parametrize(
    ("study", "winner", "counts"),
    [
        ("sensitivity", ("DMHANT", {"model.width": 128}), "2 ahead, 1 behind"),
        ("robustness", ("DMHANT with dropout", {"data.noise": 0.3}), "2 ahead, 1 behind"),
        ("tables", ("NDM", {}), "30 ahead, 6 behind"),
    ],
)
def test_each_claim_is_judged_against_its_own_rivals(made_up, study, winner, counts):
    def hits(v):
        usual = v.label == "DMHANT" and v.config.model.width == 64
        return [170 if (v.label, v.point) == winner or v.label == "DMHANT+" else 100 if usual else 30]

    results = made_up(study, hits, datasets=["android"])
    assert f": {counts}." in claim_line(results["claim"], results)


def test_rows_are_compared_only_within_a_split_and_live_memory_is_never_best(made_up):
    results = made_up("splits", lambda v: [150 if v.apart else 100], datasets=["douban"])
    for row in results["rows"]:
        assert row["versus"] == (
            None if row["label"] == "DMHANT" else {"label": "DMHANT", "point": row["point"]}
        )
        assert row["test"]["users"]["hits@10"].get("top") == (None if "live" in row["label"] else True)


def test_a_row_without_a_grid_meets_the_reference_at_its_usual_point(made_up, write):
    rows = ["popularity", {"model": "dmhant", "grid": {"model.width": [8, 16]}}]
    results = made_up(
        write("study.yaml", datasets="tiny.yaml", rows=rows, reference="DMHANT"), lambda v: [50]
    )
    usual = {"label": "DMHANT", "point": {"model.width": 16}}
    assert [row["versus"] for row in results["rows"]] == [usual, usual, None]


def test_curves_show_means_with_bands(made_up):
    results = made_up(
        "sensitivity", lambda v: [v.config.model.width, v.config.model.width + 2], datasets=["android"]
    )
    plots = plots_of(results)
    assert list(plots) == ["data-train_share", "model-width", "model-heads", "train-learning_rate"]
    axes = plots["model-width"].axes[0]
    assert axes.lines[0].get_xydata() == pytest.approx(
        np.array([[16, 8.5], [32, 16.5], [64, 32.5], [128, 64.5]])
    )
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(64.5 + 0.5**0.5)


def test_every_file_keeps_a_label_as_text(made_up, write, tmp_path):
    name = r"=1|$\oops$ <b>_50%"
    study = write("study.yaml", datasets="tiny.yaml", rows=[{"label": name}])
    output.write(made_up(study, lambda v: [50]), Path("out"), Path("attic"))
    files = {file.name: file.read_bytes() for file in Path("out").iterdir()}
    assert files["methods.png"].startswith(b"\x89PNG") and files["methods.pdf"].startswith(b"%PDF")
    assert rb"| =1\|\$\\oops\$ \<b\>\_50% |" in files["results.md"]
    assert rb"=1\textbar{}\$\textbackslash{}oops\$ \textless{}b\textgreater{}\_50\% &" in files["results.tex"]
    assert all(as_latex(name).encode() in files[table] for table in ("accuracy.tex", "cost.tex"))
    assert rb"| =1\|\$\\oops\$ \<b\>\_50% |" in files["paper.md"]
    assert as_latex("λ--Δ") == r"$\lambda$-{}-$\Delta$"
    assert next(csv.DictReader(files["results.csv"].decode().splitlines()))["method"] == f"'{name}"
    assert json.loads(files["results.json"])["rows"][0]["label"] == name
    assert not any(str(tmp_path).encode() in content for content in files.values())
    assert as_code("a`b") == "`` a`b ``"


@pytest.fixture
def paper(made_up, write):
    """`Ours` is far ahead on tiny, and just behind on small. `Oracle` knows more, and `Late` lacks tiny."""
    rows = [
        {"label": "Late", "datasets": "small.yaml"},
        {"label": "Weak"},
        {"label": "Oracle", "apart": True},
    ]
    study = write(
        "my study.yaml",
        datasets=["tiny.yaml", "small.yaml"],
        rows=[*rows, {"label": "Ours"}],
        reference="Ours",
        metrics="Hits@5",
    )
    hits = {"Late": [125], "Weak": [20], "Oracle": [200], "Ours": [100]}
    return made_up(study, lambda v: hits[v.label])


def test_the_papers_table_ranks_and_marks_within_each_data_set(paper):
    table = accuracy_table(paper)
    lines = unpadded(table.markdown()).splitlines()
    assert [lines[2], *lines[4:9]] == [
        "| Method | tiny Hits@5 | small Hits@5 |",
        r"| Late | – | **62.50**\* |",
        r"| Weak | <ins>10.00</ins>\* | 10.00\* |",
        r"| Oracle | 100.00\* | 100.00\* |",
        "| Ours | **50.00** | <ins>50.00</ins> |",
        "| Improvement | +400.0% | −20.0% |",
    ]
    latex = unpadded(table.latex())
    assert r"\label{tab:my-study-accuracy}" in latex
    assert r"& \multicolumn{1}{c}{tiny} & \multicolumn{1}{c}{small} \\" in latex
    assert r"Ours & \textbf{50.00} & \underline{50.00} \\" in latex
    assert "Holm's correction for 5 comparisons" in latex and "Not ranked: Oracle." in latex


def test_a_mark_must_survive_the_correction(paper):
    tested = [row["test"]["users"]["hits@5"] for row in paper["rows"] if row["versus"]]
    for figure, p in zip(tested, [0.009, 0.02, 0.03, 0.04, 0.045], strict=True):
        figure["p"] = p
    assert accuracy_table(paper).markdown().count(r"\*") == 1


def test_each_split_has_its_own_best_and_improvement(made_up):
    def hits(v):
        return [(40 if v.point["data.split"] == "time" else 100) + 20 * (v.label != "DMHANT")]

    table = accuracy_table(made_up("splits", hits, datasets=["douban"]))
    gains = [line[1] for line in table.rows if line[0] == "Improvement"]
    assert gains == ["−16.7%", "−16.7%", "−33.3%"]
    assert table.markdown().count("**30.00**") == 3


def test_the_cost_table_has_means_over_seeds(made_up):
    results = made_up("ablation", lambda v: [50, 50] * (v.label == "DMHANT"), datasets=["android"])
    lines = cost_table(results).rows
    assert (lines[0], lines[-1]) == (["w/o GCN", "–", "–", "–"], ["DMHANT", "1,234", "1.0", "11"])


def test_the_cost_table_says_which_machine_took_the_seconds(made_up):
    results = made_up("ablation", lambda v: [50, 50], datasets=["android"])
    results["hardware"].append("A card")
    for run in [*results["rows"][0]["runs"], results["rows"][1]["runs"][0]]:
        run["hardware"] = "A card"
    table = cost_table(results)
    assert [line[2] for line in table.rows[:3]] == [("1.0", "b"), ("1.0", "ab"), ("1.0", "a")]
    assert "; (b) A card." in table.notes[-1]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs and adjustbox")
@pytest.mark.slow
def test_the_latex_compiles(paper):
    for row in paper["rows"]:
        row["label"] = rf"[{row['label']}] #1_\x ^~ 50% λ <é>"
    tables = "\n".join(table.latex() for table in paper_tables(paper).values())
    start = r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}"
    Path("paper.tex").write_text(f"{start}\n{tables}\n\\end{{document}}", "utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]


def test_plots_highlight_the_reference_and_show_the_studys_metrics(paper):
    axes = plots_of(paper)["methods"].axes[1]
    colours = [to_hex(bar.get_facecolor()) for bar in axes.patches]
    assert [text.get_text() for text in plots_of(paper)["methods"].axes[0].get_yticklabels()][-1] == "Ours"
    assert len(set(colours[:3])) == 1 and colours[3] != colours[0]
    assert axes.get_xlabel() == "Hits@5 (%)"


def test_titles_of_data_sets():
    assert [*map(title_of, ["douban", "se-travel", "my data"])] == ["Douban", "se-travel", "my data"]


def test_the_docs_are_up_to_date():
    assert not list(update_docs.stale()), "Run python scripts/update_docs.py"


def test_every_link_in_the_docs_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    root, broken = update_docs.ROOT, []
    for page in (*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("*/README.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))
    assert not broken


def test_cells_that_look_like_numbers_or_markup_stay_text():
    table = ReportTable("T", ["Method", "Hits"], [["007", "1e3"], [r"\hline", Bold("1.50")]])
    assert unpadded(table.markdown()).splitlines()[-2:] == ["| 007 | 1e3 |", r"| \\hline | **1.50** |"]
    assert [unpadded(line).strip() for line in table.latex().splitlines()[5:-2]] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Method & Hits \\",
        r"\midrule",
        r"007 & 1e3 \\",
        r"\textbackslash{}hline & \textbf{1.50} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_docs_follow_the_results(made_up, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "plots_of", lambda results: {})
    readme = tmp_path / "README.md"
    readme.write_text(
        "".join(f"<!-- results: {name} -->\n<!-- end -->\nText\n" for name in update_docs.BLOCKS)
    )
    for folder in ("docs", "results"):
        (tmp_path / folder).mkdir()
    assert "Not run yet: `dmhant reproduce tables`" in update_docs.stale(tmp_path)[readme]
    for page, text in update_docs.stale(tmp_path).items():
        page.write_text(text, "utf-8")
    assert not update_docs.stale(tmp_path)

    hits = {"DMHANT+": [100, 104], "DMHANT": [60, 60]}
    results = made_up("tables", lambda v: hits.get(v.label, []), datasets=["android"])
    output.write(results, tmp_path / "results" / "tables", tmp_path / "attic")
    pages, index = update_docs.stale(tmp_path), tmp_path / "results" / "README.md"
    assert set(pages) == {readme, index}
    assert "| Android | *The paper* | *10.33* |" in unpadded(pages[readme])
    assert "| | DMHANT+ | 51.00 |" in unpadded(pages[readme])
    assert "(tables/results.md) | dmhant 0, in part |" in pages[index]
    assert pages[readme].count("\nText\n") == len(update_docs.BLOCKS)


def test_a_recent_model_stands_under_both_protocols_beside_its_published_figure(made_up):
    def hits(variant):
        return [20 if variant.point["protocol"] == "strict" else 60]

    rows = made_up("recent", hits, datasets=["android"], models=["sieve"])["rows"]
    assert "| SIEVE | 10.0 | 30.0 | *15.3* |" in unpadded(update_docs.beside_sieve(rows)[0].markdown())


def test_the_headline_shows_the_rivals_that_validation_prefers(made_up):
    hits = {"DMHANT+": [100, 104], "DMHANT": [60], "Popularity": [10], "Recency": [50], "RotDiff": [40]}
    rows = made_up("strict", lambda v: hits.get(v.label.split(" (")[0], []), datasets=["android"])["rows"]
    for row in rows:
        row["valid"] = row["valid"] and {"mean": float(row["model"] == "popularity")}
    text = unpadded(update_docs.headline(rows)[0].markdown())
    assert "| Hits@10 | DMHANT+ | 51.0 ± 1.4 |" in text
    assert "| | Best comparison method | 20.0 |" in text
    assert "| | Best simple rule | 5.0 |" in text
    assert "| | Best simple rule | Popularity |" in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!-- results: headlin -->\n<!-- end -->", "Did you mean 'headline'"),
        ("<!-- results: paper -->\nMine\n<!-- results: claims -->\n<!-- end -->", "needs a line"),
    ],
)
def test_a_broken_marker_is_refused(tmp_path, text, message):
    (tmp_path / "README.md").write_text(text)
    with pytest.raises(ConfigError, match=message):
        update_docs.stale(tmp_path)
