import subprocess
import sys
from pathlib import Path

import pytest

from dmhant.data.load import load
from dmhant.data.prepared import Prepared
from dmhant.experiments.study import STUDIES, described, plans_of
from dmhant.models.registry import MODELS, build
from dmhant.training.config import load_config, read_yaml
from dmhant.util.errors import ConfigError


def seeds(plan):
    return {(v.dataset, described(v.label, v.point)): len(v.seeds) for v in plan.variants}


def test_all_lists_every_shipped_study_and_each_resolves():
    plans = plans_of("all")
    assert {plan.name for plan in plans} == {file.stem for file in STUDIES.glob("*.yaml")} - {"all"}
    assert [plan.command for plan in plans] == [f"dmhant reproduce {plan.name}" for plan in plans]


def test_seed_counts():
    usual, two = (seeds(plans_of("tables", seeds=count)[0]) for count in (None, 2))
    rows = [("douban", "DMHANT"), ("android", "NDM"), ("douban", "NDM"), ("android", "Popularity")]
    assert [usual[row] for row in rows] == [5, 3, 1, 1]
    assert [two[row] for row in rows] == [2, 2, 1, 1]
    assert ("android", "H-Diffu (reconstruction)") in usual


def test_a_row_that_shipped_studies_share_has_the_same_seeds_in_each(write):
    widths = {"datasets": ["douban"], "models": ["dmhant"]}
    shipped = seeds(plans_of("sensitivity", **widths)[0])
    assert [shipped["douban", f"DMHANT, width {width}"] for width in (32, 64)] == [1, 5]
    assert set(seeds(plans_of("sensitivity", seeds=2, **widths)[0]).values()) == {1}
    own = read_yaml("sensitivity", STUDIES) | {"title": "A copy"}
    assert set(seeds(plans_of(write("copy.yaml", **own), **widths)[0]).values()) == {1}


def test_the_backtest_of_forecasts_weighs_each_log_once():
    assert set(seeds(plans_of("forecast")[0]).values()) == {1}


def test_a_row_loses_no_seeds_when_an_override_makes_it_another_studys():
    (plan,) = plans_of("ablation", datasets=["douban"], overrides=["data.noise=0.1"])
    assert seeds(plan)["douban", "DMHANT"] == 5


@pytest.mark.parametrize("name", [name for name, spec in MODELS.items() if not spec.seeded])
def test_models_with_one_seed_have_no_weights_to_train(name, tiny):
    context = Prepared.of(load(tiny.data)).context
    assert not any(
        weight.requires_grad for weight in build(load_config(model=name).model, context).parameters()
    )


def test_narrowing_drops_studies_without_the_data():
    plans = plans_of("all", datasets=["Twitter"], models=["DMHANT"])
    assert {plan.name: list(seeds(plan)) for plan in plans} == {
        "strict": [("twitter", "DMHANT")],
        "twitter": [("twitter", "DMHANT")],
        "plus": [("twitter", "DMHANT")],
    }


def test_a_study_runs_on_a_data_file_and_names_no_folder(tmp_path):
    (tmp_path / "events.csv").write_text("cascade,user\n")
    (plan,) = plans_of("ablation", datasets=[str(tmp_path / "events.csv")], overrides=["train.epochs=2"])
    assert {(v.dataset, v.config.data.path, v.config.train.epochs) for v in plan.variants} == {
        ("events", str(tmp_path / "events.csv"), 2)
    }
    assert plan.command == "dmhant reproduce ablation --datasets events.csv train.epochs=2"


def test_a_grid_is_every_combination(write):
    grid = {"model": {"width": [16, 32]}, "train.learning_rate": ["1e-3", 0.01]}
    (plan,) = plans_of(write("grid.yaml", datasets="tiny.yaml", grid=grid))
    assert [(*v.point.values(), v.usual) for v in plan.variants] == [
        (16, 0.001, True),
        (16, 0.01, False),
        (32, 0.001, False),
        (32, 0.01, False),
    ]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"gird": {}}, "Did you mean 'grid'"),
        ({"grid": {"model.widht": [8]}}, "on tiny: model: unknown key 'widht'. Did you mean 'width'"),
        ({"grid": {"model.width": []}}, "at least 1 item"),
        ({"grid": {"seed": [1, 2]}}, "--seeds"),
        ({"grid": {"data.simulation": [None]}}, "data.simulation"),
        ({"grid": {"train.epochs": [1, 2]}}, "itself varies train.epochs"),
        ({"rows": ["dmhant", "dmhant"]}, "DMHANT on tiny twice"),
        ({"rows": ["dmhnat"]}, "Did you mean 'dmhant'"),
        ({"reference": "DMHANTT"}, "Did you mean 'DMHANT'"),
        ({"one_seed": "tinny.yaml"}, "'tinny.yaml' is not among the study's"),
        ({"rows": ["dmhant", {"model": "popularity", "datasets": "douban"}]}, "'douban' is not among"),
        ({"datasets": []}, "nothing to run"),
        ({"datasets": ["duoban"]}, "Did you mean 'douban'"),
    ],
)
def test_mistakes_are_named(write, study, message):
    with pytest.raises(ConfigError, match=message):
        plans_of(write("study.yaml", **{"datasets": ["tiny.yaml"]} | study), overrides=["train.epochs=1"])


@pytest.mark.parametrize("name", ["Cascade kNN", "cascade knn", "cascade-knn"])
def test_a_reference_is_named_by_label_or_by_model(write, name):
    (plan,) = plans_of(
        write("study.yaml", datasets="tiny.yaml", rows=["dmhant", "cascade-knn"], reference=name)
    )
    assert plan.reference == "Cascade kNN"


def test_a_folder_of_results_does_not_hide_a_shipped_study():
    Path("ablation").mkdir()
    assert plans_of("ablation")[0].study.title == read_yaml("ablation", STUDIES)["title"]


def test_mistakes_are_reported_without_pytorch():
    code = (
        "import sys; from dmhant.cli import main\n"
        "codes = main(['reproduce', 'ablation', 'train.epoch=1']), main(['tune', '--config', 'nothing'])\n"
        "print(codes, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "(2, 2) False\n"
