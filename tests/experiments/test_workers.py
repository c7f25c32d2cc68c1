"""Where jobs are sent, with the cards and Ray mocked."""

import pickle
import sys
from unittest.mock import MagicMock

import pytest
import torch

from dmhant.experiments import workers


@pytest.mark.parametrize(("works", "devices"), [(True, ["cuda:0", "cuda:1"]), (False, ["cpu"])])
def test_there_is_a_worker_for_each_card_that_works(works, devices, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: works)
    monkeypatch.setattr(workers, "_Worker", started := MagicMock())
    list(workers.locally(iter([]), {}, None))
    assert [call.args[0] for call in started.call_args_list] == devices


def test_each_ray_task_gets_a_new_worker_which_checks_its_card(sweep, monkeypatch):
    ray = MagicMock()
    monkeypatch.setitem(sys.modules, "ray", ray)
    ray.cluster_resources.return_value = {"GPU": 2, "CPU": 8}
    ray.wait.side_effect = lambda tasks: (tasks[:1], [])
    ray.get.return_value = "not run"
    list(sweep(rows=["popularity"], set={"device": "auto"}).run(ray="mocked"))
    assert ray.remote.call_args.kwargs["max_calls"] == 1
    options = ray.remote.return_value.return_value.options
    assert options.call_args.kwargs == {"num_gpus": 1}
    assert pickle.loads(options.return_value.remote.call_args.args[0]).config.device == "auto"
