import pytest

from dmhant.training.config import load_config
from dmhant.training.identity import essentials, key_of


def key(*overrides):
    return key_of(essentials(load_config(None, overrides)))


@pytest.mark.parametrize(
    "change",
    ["device=cpu", "train.threads=3", "data.path=x.csv", "data.columns.user=who", "data.repeat_last=true"],
)
def test_where_a_run_takes_place_and_how_files_are_read_do_not_count(change):
    assert key(change) == key()


@pytest.mark.parametrize(
    "change", ["seed=1", "model=popularity", "train.epochs=3", "data.candidates=all", "data.noise=0.1"]
)
def test_what_changes_the_figures_counts(change):
    assert key(change) != key()
