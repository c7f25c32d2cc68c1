import pytest

from dmhant.cli import main
from dmhant.training.config import load_config
from dmhant.util.errors import ConfigError
from dmhant.util.yaml_file import read_mapping


def aliases(levels, copies, first="1"):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * copies)}]" for n in range(levels)]
    return "\n".join([f"a0: &a0 {first}", *lines])


REFUSED = {
    "many aliases": (aliases(9, 9), "aliases written out"),
    "aliases of a mapping": (aliases(4, 9, "{a: 1, b: 2}"), "aliases written out"),
    "aliases of a long text": (aliases(1, 200, "x" * 10_000), "aliases written out"),
    "a chain of aliases": (aliases(50, 1), "nested more than 20 deep"),
    "an alias of itself": ("a: &a [*a]", "recursive"),
    "deep": ("a: " + "[" * 3000 + "]" * 3000, "nested more than 20 deep"),
    "many values": ("a: [" + "1," * 30_000 + "]", "over 20,000 values"),
    "long": ("#" * 2_000_000, "over 1 MB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_oversized_files_are_refused(case, tmp_path):
    (tmp_path / "c.yaml").write_text(REFUSED[case][0])
    with pytest.raises(ConfigError, match=REFUSED[case][1]):
        read_mapping(tmp_path / "c.yaml")


@pytest.mark.parametrize("command", ["train --config", "sweep", "tune --config demo --space"])
def test_every_kind_of_file_has_the_limits(command, tmp_path, capsys):
    (tmp_path / "c.yaml").write_text(aliases(9, 9))
    assert main([*command.split(), str(tmp_path / "c.yaml")]) == 2
    assert "too large" in capsys.readouterr().err


def test_modest_aliases_work(tmp_path):
    (tmp_path / "c.yaml").write_text("a: &same {x: [1, 2]}\nb: *same")
    assert read_mapping(tmp_path / "c.yaml") == {"a": {"x": ["1", "2"]}, "b": {"x": ["1", "2"]}}


@pytest.mark.parametrize(
    "text",
    [
        "seed: HUGE",
        "seed: [MANY]",
        "device: HUGE",
        "model: HUGE",
        "? HUGE\n: 1",
        "seed: *HUGE",
        "seed: HUGE\nseed.x: 1",
        "? seedDOTS\n: 1",
        "train: {betas: [MANY]}",
    ],
)
def test_messages_stay_short(text, tmp_path):
    text = text.replace("HUGE", "x" * 20_000).replace("MANY", "x," * 2000).replace("DOTS", ".x" * 2000)
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ConfigError) as caught:
        load_config(tmp_path / "c.yaml")
    assert len(str(caught.value)) < 800
