"""The field's habit of picking the epoch on test data, done on purpose to measure what it is worth.

Only the last step of the `protocol` study comes here. Its figures are a diagnosis, and never a result.
"""

from dataclasses import replace

from dmhant.data.dataset import Dataset
from dmhant.data.prepared import Prepared
from dmhant.models.registry import build
from dmhant.runs.run import Run
from dmhant.runs.stages import train_stages
from dmhant.training.hardware import device_of, working_on
from dmhant.training.settings import Config
from dmhant.training.trainer import seed_with


def picked_on_test(config: Config, dataset: Dataset) -> Run:
    """A run that takes the usual steps, while its test cascades stand in for the validation ones."""
    device = device_of(config.device)
    with working_on(device, config.train.threads):
        data = Prepared.of(dataset, config.model.encoder)
        seed_with(config.seed)
        model = build(config.model, data.context).to(device)
        peeking = Run(
            config, replace(data, splits=replace(data.splits, valid=data.splits.test)), model, device
        )
        train_stages(peeking, None, None, lambda record: None)
        run = Run(config, data, model, device, peeking.history)
        run.metrics, run.ranks = run.scored()
    return run
