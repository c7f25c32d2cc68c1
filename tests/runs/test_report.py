"""`dmhant report`."""

import re
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pytest
import small

import dmhant
from dmhant.cli import main
from dmhant.runs.report.accuracy import judged

HOSTILE = "<script>document.title='ran'</script><img src=x> $a$ </body>&amp;{{ 7 * 7 }}"
QUICK = ["model.scorer.train_targets=3000", "train.epochs=2"]


def words(page):
    return unescape(re.sub(r"<[^>]*>", " ", page))


@pytest.fixture(scope="module")
def events():
    table, _ = small.events()
    table["time"] = pd.to_datetime(table["time"].round(), unit="s")
    table["text"] = "About " + table["cascade"] + HOSTILE
    table[["cascade", "user"]] += HOSTILE
    return table


@pytest.fixture(scope="module")
def run(events, tmp_path_factory):
    data = dmhant.load_dataset(events, columns={"text": "text"})
    return dmhant.fit(data, overrides=QUICK, out=tmp_path_factory.mktemp("report") / "run", verbose=False)


@pytest.fixture(scope="module")
def page(run):
    return run.report()


def test_it_answers_each_question_with_the_runs_own_figures(run, page, events):
    assert len(re.findall("<section>", page)) == 7
    assert (
        f"120 cascades with {len(events):,} events by {events['user'].nunique()} users, from "
        f"{events['time'].min():%Y-%m-%d} to {events['time'].max():%Y-%m-%d}." in page
    )
    ours, theirs = run.metrics["test"]["users"], run.comparison["metrics"]
    assert f"{ours['hits@10']:.1%} of the time, against {theirs['hits@10']:.1%}" in page
    assert f"{ours['newcomers']:.1%} of the next users had never been seen" in page
    assert "was watched for" in page and "past cascade" in page and "There is no friendship graph" in page


def test_the_widest_starter_is_the_one_whose_cascades_reached_most_users(page, events):
    roots = events.groupby("cascade")["user"].transform("first")
    reach = events[events["user"] != roots].groupby(roots)["user"].nunique()
    user, count = re.search(r"cascades of user (.*?) reached the most: (\d+)", words(page)).groups()
    assert reach[user] == int(count) == reach.max()


def test_an_example_is_predicted_as_the_test_ranked_it():
    run = small.fit(
        "data.split=time", "data.simulation.users=12", "data.simulation.edges=20", model="evidence"
    )
    chances, shown = run.targets(), 0
    for example in run.report().split("<h3>Cascade ")[1:]:
        cascade, user = example.partition("<")[0], re.search(r"Next came (.*?), who", example)[1]
        (target,) = chances[(chances["cascade"] == cascade) & (chances["user"] == user)].itertuples()
        marked = re.search(r'class="marked"><td class="words">(.*?)</td><td>(.*?)</td>', example)
        assert (marked and marked.groups()) == (
            (user, f"{target.probability:.1%}") if target.rank <= 5 else None
        )
        shown += bool(marked)
    assert shown


def test_users_text_stays_text(page):
    assert "<script" not in page and "<img src=x" not in page and page.count("</body>") == 1
    assert words(page).count(HOSTILE) > 20
    assert {url.partition(",")[0] for url in re.findall(r'(?:src|href)="([^"]*)', page)} == {
        "data:image/png;base64"
    }


def test_a_notebook_shows_the_same(run, page):
    assert run._repr_html_() == page._repr_html_() and page._repr_html_() in page
    assert "All figures" in page._repr_html_() and len(repr(page)) < 80


def test_a_run_that_has_left_its_test_set_alone_does_not_score_it_to_be_shown():
    assert "Test" not in small.fit(test=False)._repr_html_()


def test_the_command_replaces_only_its_own_file(run, page, tmp_path, capsys):
    out, mine = tmp_path / "new" / "report.html", tmp_path / "mine.html"
    mine.write_text("<p>Mine</p>")
    assert main(["report", str(run.path), "--out", str(out)]) == 0
    assert out.read_text("utf-8") == page
    assert main(["report", str(run.path), "--out", str(out), "--observe", "2m", "--horizon", "5m"]) == 0
    assert "watched for 2 minutes" in out.read_text("utf-8")
    for arguments, message in {
        ("--out", str(mine)): "is no earlier report",
        ("--out", str(run.path / "metrics.json")): "should end in .html",
        ("--observe", "1h"): "Give both",
        ("--observe", "1h", "--horizon", "9000d"): "horizon should be",
    }.items():
        assert main(["report", str(run.path), *arguments]) == 2
        assert message in capsys.readouterr().err
    assert mine.read_text() == "<p>Mine</p>"


@pytest.mark.parametrize(
    ("overrides", "model", "said"),
    [
        (["data.clock=none", "data.split=random"], "popularity", "A forecast needs times"),
        (["data.candidates=all", "data.published=true"], "dmhant", "no evidence to forecast from"),
    ],
)
def test_it_says_why_a_run_has_no_forecasts(overrides, model, said):
    text = words(small.fit(*overrides, model=model).report())
    assert said in text and "Next came" in text


def test_a_run_without_a_test_set_reports_on_its_log(events):
    text = words(dmhant.pretrained(dmhant.load_dataset(events), verbose=False).report())
    assert "keeps no events back" in text and "reached the most" in text


def test_on_noise_it_does_not_claim_to_beat_the_rules():
    rng = np.random.default_rng(0)
    cascades = [rng.choice(200, 8, replace=False).tolist() for _ in range(900)]
    text = words(dmhant.fit(cascades, model="dmhant", train={"epochs": 1}, verbose=False).report())
    assert "No. It is no better than the best simple rule" in text


@pytest.mark.parametrize(
    ("expected", "observed", "verdict"),
    [
        (3, 0, "too few to tell"),
        (12, 7, "about right"),
        (1000, 900, "about right"),
        (100, 60, "too high"),
        (2, 30, "too low"),
    ],
)
def test_calibration_is_judged_beyond_noise(expected, observed, verdict):
    assert judged({"expected": expected, "observed": observed}) == verdict


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_it_whole_with_no_network(page, tmp_path):
    from playwright.sync_api import sync_playwright

    file, requests = tmp_path / "report.html", []
    file.write_text(page, "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic"]
        )
        tab = browser.new_page(offline=True, viewport={"width": 400, "height": 800})
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(file.as_uri())
        assert tab.title() == "DMHANT+ on data"
        assert tab.locator("blockquote").first.inner_text().endswith(HOSTILE)
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 5 and min(widths) > 100
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
