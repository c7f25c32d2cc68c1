"""Make the weights of the pretrained scorer.

    python scripts/pretrain.py [--worlds 300] [--epochs 4] [--out FILE]

It learns from simulated worlds, and from the training events of the benchmarks whose terms allow it, with
copies dropped. Each target is set against drawn candidates once, and all logs' targets are then mixed.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

import dmhant
from dmhant.data.batches import batch_of, groups_of
from dmhant.data.benchmarks.worlds import random_world
from dmhant.data.prepared import Prepared
from dmhant.evaluation.evaluator import Evaluator
from dmhant.evidence.extractor import FeatureExtractor
from dmhant.evidence.features import FEATURES
from dmhant.evidence.queries import PREFIX_FACTS
from dmhant.models.evidence import new_scorer
from dmhant.models.registry import MODELS
from dmhant.models.settings import PRETRAINED_FILE, PRETRAINED_HIDDEN, PretrainedSettings
from dmhant.training.optimiser import Optimiser
from dmhant.training.settings import TrainSettings

DRAWS, WORLD_TARGETS, BENCHMARK_TARGETS, STEP = 31, 1500, 12_000, 256
# se-travel is also shown as logs come that tell less.
VIEWS = {"se-travel": [{}, {"items": "none"}, {"items": "none", "clock": "none", "split": "random"}]}


def examples(source):
    """Drawn candidates' features, corrections and facts, for a world's seed or a benchmark's settings."""
    is_world = isinstance(source, int)
    torch.manual_seed(source if is_world else 0)
    data = Prepared.of(dmhant.load_dataset(**(random_world(source) if is_world else source)))
    context, bounds, found = data.context, PretrainedSettings(), []
    extractor = FeatureExtractor(context, context.split == "time", bounds.history, bounds.window)
    pieces = context.cascades.pieces(8).thinned(WORLD_TARGETS if is_world else BENCHMARK_TARGETS)
    batches = [batch_of(pieces.take(group), context) for group in groups_of(pieces.stop)]
    for part in ("valid", "test") * is_world:  # A world also shows what later predictions will face.
        batches += Evaluator(data, part, "cpu", context.split == "time", WORLD_TARGETS // 2).batches
    for batch in batches:
        drawn = extractor.sample(batch, DRAWS, vary=batch.memory is None)
        drawn = drawn.with_known_targets()
        found.append((drawn.features.astype(np.float16), drawn.corrections, drawn.facts))
    return [np.concatenate(column) for column in zip(*found, strict=True)]


def trained(features, corrections, facts, epochs):
    torch.manual_seed(0)
    scorer, n_steps = new_scorer(PRETRAINED_HIDDEN), len(facts) // STEP
    # Where a record ends is a fact of one split, and says nothing that carries over.
    used = torch.tensor([True] * len(FEATURES) + [fact != "log_time_left" for fact in PREFIX_FACTS])
    scorer.standardise(features[:: len(facts) // 20_000 + 1].flatten(0, 1).float(), facts, used)
    settings = TrainSettings(epochs=epochs, learning_rate=0.005, schedule="one-cycle", weight_decay=0.02)
    optimiser = Optimiser(scorer, settings, n_steps)
    for epoch in range(1, epochs + 1):
        total = 0.0
        for rows in torch.randperm(len(facts))[: n_steps * STEP].split(STEP):
            logits = scorer(features[rows].float(), scorer.condition(facts[rows])) + corrections[rows]
            loss = -logits.log_softmax(1)[:, 0].mean()
            loss.backward()
            optimiser.step()
            total += loss.item()
        print(f"Epoch {epoch}: loss {total / n_steps:.4f}", flush=True)
    return scorer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--worlds", type=int, default=300)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--out", type=Path, default=PRETRAINED_FILE)
    arguments = parser.parse_args()
    real = [
        {"source": name, **view} for name in MODELS["pretrained"].trained_on for view in VIEWS.get(name, [{}])
    ]
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        parts = list(pool.map(examples, [*real, *range(arguments.worlds)]))
    columns = [torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)]
    del parts
    torch.set_num_threads(os.cpu_count())
    scorer = trained(*columns, arguments.epochs)
    np.savez(arguments.out, **{name: value.numpy() for name, value in scorer.state_dict().items()})
    print(f"Wrote {arguments.out}, from {len(columns[0]):,} targets.")


if __name__ == "__main__":
    main()
