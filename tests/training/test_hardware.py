"""Cards that do not work or are full, with PyTorch's answers mocked."""

import pytest
import torch

import dmhant
from dmhant.cli import main
from dmhant.training.hardware import CardMemoryError, device_of, explaining_card_memory, usable_cards

FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.50 GiB. GPU 0 has a total capacity of")


def test_a_card_with_an_old_driver_is_not_used(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert (usable_cards(), device_of("auto").type) == (0, "cpu")
    with pytest.raises(dmhant.ConfigError, match="driver may be too old"):
        device_of("cuda")
    assert main(["doctor"]) == 0
    assert "driver may be too old" in capsys.readouterr().out
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert (usable_cards(), device_of("auto")) == (2, torch.device("cuda:0"))


@pytest.mark.parametrize(
    "error",
    [
        FULL,
        RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_card_is_named(error):
    with pytest.raises(CardMemoryError, match="card ran out of memory"), explaining_card_memory():
        raise error


def test_other_errors_pass():
    with pytest.raises(RuntimeError, match="size mismatch"), explaining_card_memory():
        raise RuntimeError("size mismatch")


def test_training_on_a_full_card_ends_with_advice(monkeypatch, capsys, tmp_path):
    def move(*_):
        raise FULL

    monkeypatch.setattr(torch.nn.Module, "to", move)
    assert main(["train", "--config", "demo", "--model", "popularity", "--out", str(tmp_path / "run")]) == 2
    assert "2.50 GiB more was needed. Free the card, lower train.batch_size" in capsys.readouterr().err
