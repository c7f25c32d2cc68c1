import subprocess
import sys

import pytest

from dmhant import ConfigError
from dmhant.models import MODELS
from dmhant.training.config import SHIPPED, load_config, to_yaml


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_configs_are_valid_and_found_by_name(path):
    assert load_config(path) == load_config(path.stem)
    assert load_config(path).data.path


@pytest.mark.parametrize("name", MODELS)
def test_a_resolved_config_reads_back_unchanged(name, tmp_path):
    config = load_config(None, {"data.path": "007", "data.columns.user": "null"}, name)
    (tmp_path / "config.yaml").write_text(to_yaml(config))
    assert load_config(tmp_path / "config.yaml") == config


def test_values_as_people_type_them(tmp_path):
    text = "\ufeffDevice: CPU\r\ntrain:\r\n  Learning-Rate: 1e-3\r\n"
    text += "data:\r\n  split: Random\r\n  published: yes\r\nmodel: DMHANT\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode())
    config = load_config(
        tmp_path / "c.yaml", ["data.path=2024", "data.columns.time=on", "train.betas=[0.8, 0.9]"]
    )
    assert (config.device, config.train.learning_rate, config.train.betas) == ("cpu", 0.001, (0.8, 0.9))
    assert (config.data.split, config.data.published) == ("random", True)
    assert (config.data.path, config.data.columns.time) == ("2024", "on")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["train.epoch=3"], "train: unknown key 'epoch'. Did you mean 'epochs'"),
        (["epochs=3"], "Did you mean 'train.epochs'"),
        (["model.widht=3"], "Did you mean 'width'"),
        (["train.epochs=0"], "train.epochs: input should be greater than or equal to 1"),
        (["train.epochs=true"], "train.epochs"),
        ({"train.epochs": True}, "epochs cannot be True"),
        (["train.learning_rate=inf"], "finite"),
        (["model.heads=7"], "multiple of heads"),
        (["model=dmhnat"], "Did you mean 'dmhant'"),
        (["device=gpu"], "auto, cpu, cuda"),
        (["train.epochs"], "key=value"),
        (["data=x.csv"], "data.path"),
    ],
)
def test_mistakes_are_named(overrides, message):
    with pytest.raises(ConfigError, match=message):
        load_config("demo", overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [("seed: 1\nseed: 2", "given twice"), ("a: [", "not valid YAML"), ("- 1", "key: value")],
)
def test_bad_files_are_refused(text, message, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "c.yaml")


def test_another_model_keeps_the_data_and_brings_its_own_training():
    source = {
        "seed": 4,
        "data": {"path": "x", "published": True},
        "model": {"name": "dmhant", "width": 32},
        "train": {"epochs": 7},
    }
    config = load_config(source, ["train.patience=2"], "evidence")
    assert (config.seed, config.data.published, config.train.patience) == (4, True, 2)
    assert config.train.epochs == MODELS["evidence"].train["epochs"]
    assert load_config(source, model="dmhant").model.width == 32


def test_the_default_model():
    assert load_config(None, ["data.path=events.csv"]).model.name == "dmhant-plus"
    assert load_config("douban").model.name == "dmhant"


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["train", "--config", "demo", "model.width=wide"], ["train", "--config", "dobuan"]],
)
def test_help_and_config_errors_do_not_import_torch(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dmhant", *arguments], capture_output=True, text=True
    )
    assert done.returncode == (0 if arguments == ["--help"] else 2)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"torch", "numba", "pandas"}
    assert "Traceback" not in done.stderr
