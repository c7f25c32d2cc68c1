"""The measurements of `benchmark.py`. Each runs in a process of its own, so that peak memory is its own."""

import json
import statistics
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
import torch

import dmhant
from dmhant.data.batches import batch_of
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.data.load import load
from dmhant.data.prepared import Prepared
from dmhant.evaluation.evaluator import Evaluator
from dmhant.models.registry import build
from dmhant.models.scoring import scores_of
from dmhant.ops import Graph
from dmhant.training.config import load_config
from dmhant.training.hardware import device_of
from dmhant.training.scale import fitted_to_size
from dmhant.training.trainer import Trainer
from dmhant.util import progress


def seconds(work, repeats=1):
    """The median time of some work, once the device has finished it."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def set_up(config):
    data, device = Prepared.of(load(config.data)), device_of(config.device)
    return data, build(config.model, data.context).to(device), device


def steps_of(config, data):
    order = np.random.default_rng(0).permutation(len(data.splits.train))
    train, settings = data.splits.train, fitted_to_size(config.train, data.context)
    size = settings.batch_size
    if settings.batch_targets:
        size = round(settings.batch_targets * len(train) / train.n_targets)
    groups = np.split(order, np.arange(size, len(order), size))
    return [data.splits.train.take(group) for group in groups]


def ours(config, repeats=3):
    """Loading, an epoch and a validation pass. With no repeats, the first epoch is timed, warm-up and all."""
    data, model, device = set_up(config)
    trainer = Trainer(model, data.splits.train, config.train, device, (0,))
    valid = Evaluator(data, "valid", device, live=False)
    epochs = [seconds(trainer.train_epoch) for _ in range(1 + repeats)]
    passes = [seconds(lambda: valid.metrics(partial(scores_of, model.eval()))) for _ in range(1 + repeats)]
    return {
        "load": seconds(lambda: load(config.data)),
        "epoch": statistics.median(epochs[-repeats:]),
        "valid": statistics.median(passes[-repeats:]),
        "approximations": trainer.notes,
        "size": [data.context.n_users, data.context.edges.shape[1], len(data.dataset.cascades.users)],
        "valid_targets": data.splits.valid.n_targets,
    }


def plain(config, timed_steps=2):
    """An epoch of the plain model, scaled up from a few full steps: padding makes them all cost the same."""
    from plain_dmhant import PlainDMHANT

    data, model, _ = set_up(config)
    model, steps = PlainDMHANT(model), steps_of(config, data)
    optimiser = torch.optim.Adam(model.parameters())

    def step():
        optimiser.zero_grad()
        model.loss(steps[0]).backward()
        optimiser.step()

    step()
    return {"epoch": seconds(step, timed_steps) * len(data.splits.train) / len(steps[0])}


def floor(config):
    """Per step: the output layer's three float32 matrix products, and four plain sparse products."""
    data, device = Prepared.of(load(config.data)), device_of(config.device)
    context, width, graph = data.context, config.model.width, Graph.normalised(data.context.friends)
    rows = [len(batch_of(step, context).rows) for step in steps_of(config, data)]
    adjacency = torch.sparse_csr_tensor(graph.offsets, graph.source, graph.weight, check_invariants=True).to(
        device
    )
    shapes = (
        (max(rows), width),
        (context.n_classes, width),
        (max(rows), context.n_classes),
        (context.n_users, width),
    )
    hidden, weight, logits, states = (torch.randn(shape, device=device) for shape in shapes)
    to_hidden, to_weight = torch.empty_like(hidden), torch.empty_like(weight)

    def epoch():
        for count in rows:
            torch.mm(hidden[:count], weight.T, out=logits[:count])
            torch.mm(logits[:count], weight, out=to_hidden[:count])
            torch.mm(logits[:count].T, hidden[:count], out=to_weight)
            for _ in range(4):
                adjacency @ states

    return {"epoch": min(seconds(epoch) for _ in range(2))}


def predictions(folder, device, count=10_000):
    """One warm prediction; and per prefix, `count` test prefixes beside the evaluator on all of them."""
    run = dmhant.load(folder, device)
    test, ids = run.data.splits.test, run.data.dataset.user_ids
    rng = np.random.default_rng(0)
    targets = rng.choice(np.flatnonzero(test.position >= test.first[test.owner]), count)
    prefixes = [ids[test[test.owner[e]][: test.position[e]]].tolist() for e in targets]
    run.predict(prefixes[0])
    found = {"one": statistics.median(seconds(lambda p=p: run.predict(p)) for p in prefixes[:50])}
    if count > 50:
        run.predict_many(prefixes[:5])
        found["many"] = seconds(lambda: run.predict_many(prefixes)) / count
        with run.scoring() as scores:
            run.evaluator("test", 20).ranks(scores)
            found["evaluator"] = seconds(lambda: run.evaluator("test").ranks(scores)) / test.n_targets
    return found


def forecasts(folder, count=10_000):
    """A warm prediction and forecast for the same prefixes; `count` at once; and learning to forecast."""
    run = dmhant.load(folder)
    cascades, ids = run.data.dataset.cascades, run.data.dataset.user_ids
    cascades = cascades.take(np.random.default_rng(0).integers(len(cascades) // 2, len(cascades), count)).cut(
        5
    )
    users, times = (
        np.split(column, cascades.offsets[1:-1]) for column in (ids[cascades.users], cascades.times)
    )
    calls = {"predict": run.predict, "forecast": partial(run.forecast, horizon=86_400)}
    found = {
        name: statistics.median(seconds(partial(call, users[k], times[k])) for k in range(100))
        for name, call in calls.items()
    }
    found["many"] = seconds(lambda: run.forecast_many(users, times, observe=3600, horizon=86_400))
    torch.optim.AdamW(run.model.parameters())  # Training has imported all that this needs.
    untrained = replace(dmhant.load(folder), forecast_weights=None)
    return found | {"learning": seconds(lambda: untrained.forecaster)}


def ranking(config, targets=4000):
    """Ranking everyone, per target, beside the bare product in tiles that stay in the cache."""
    data, model, device = set_up(config)
    valid, weight = Evaluator(data, "valid", device, False, targets), model.eval().output.weight.detach()
    hidden, out = weight.new_ones(512, weight.shape[1]), weight.new_empty(512, 1000)
    tiles = weight[: len(weight) // 1000 * 1000].split(1000)
    with torch.no_grad():
        model.states()
    return {
        "users": len(weight),
        "ranking": seconds(lambda: valid.ranks(partial(scores_of, model))) / len(valid.scored),
        "product": seconds(lambda: [torch.mm(hidden, tile.T, out=out) for tile in tiles], 3) / len(hidden),
    }


def hub(counts, targets=2000):
    """Evidence for a training target, when one user starts every cascade and the others join two."""
    found = {}
    for count in counts:
        users = np.column_stack([np.zeros(count, int), 1 + np.arange(count) % (count // 2)]).ravel()
        cascades = Cascades.packed(np.full(count, 2), users, np.arange(2.0 * count))
        context = Context(1 + count // 2, np.zeros((2, 0), np.int64), cascades, "absolute", "time")
        model = build(load_config(model="evidence").model, context)
        batch = batch_of(cascades.take(np.arange(count - targets, count)), context)
        sample = partial(model.extractor.sample, batch, model.settings.draws)
        sample()
        found[count] = seconds(sample, 3) / targets
    return {"hubs": found}


def tables(events):
    from benchmark_loading import measure

    return measure(events)


if __name__ == "__main__":
    probe, options = globals()[sys.argv[1]], json.loads(sys.argv[2])
    if "config" in options:
        options["config"] = load_config(*options["config"])
    with progress.quiet():
        print(json.dumps(probe(**options)))
