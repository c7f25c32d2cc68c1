"""The one training loop: epochs of steps, with early stopping on validation data."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dmhant import ops
from dmhant.data.batches import Batch, batch_of, groups_of
from dmhant.data.cascades import Cascades
from dmhant.evaluation.metrics import selection_score
from dmhant.models.base import Model
from dmhant.models.scoring import training_view
from dmhant.ops.backend import has_bfloat16
from dmhant.training import scale
from dmhant.training.hardware import rank_and_world_size, reuse_freed_memory
from dmhant.training.optimiser import Optimiser
from dmhant.training.settings import TrainSettings
from dmhant.util import progress
from dmhant.util.errors import TrainingError

PIECES_PER_STEP = 4  # With `train.batch_targets`, a step holds parts of at least this many cascades.


def seed_with(*numbers: int) -> None:
    """Seed PyTorch from several numbers. Each epoch is seeded anew, so a checkpoint needs no random state."""
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed(seed)


class _Step(nn.Module):
    """One step's loss as a single forward call, which is what DistributedDataParallel wraps."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.states = model, scale.HeldStates(model)

    def forward(self, batch: Batch, share: float, refresh: bool) -> Tensor:
        gathered = self.states.refresh() if refresh else 0.0
        return self.model.loss(batch) * share + gathered


class Trainer:
    """Trains one model on `cascades`, and keeps the weights of its best epoch.

    With `epoch_targets`, each epoch sees a new random sample of about so many targets.
    """

    def __init__(
        self,
        model: Model,
        cascades: Cascades,
        settings: TrainSettings,
        device: torch.device,
        seed: tuple[int, ...],
        epoch_targets: int | None = None,
    ) -> None:
        reuse_freed_memory()
        self.model, self.device, self.seed = model, device, seed
        self.settings = scale.fitted_to_size(settings, model.context)
        size = self.settings.batch_targets
        self.pieces = cascades.pieces(-(-size // PIECES_PER_STEP) if size else len(cascades.users))
        share = min((epoch_targets or math.inf) / cascades.n_targets, 1)
        self.n_pieces = math.ceil(share * len(self.pieces))
        steps = share * cascades.n_targets / size if size else self.n_pieces / settings.batch_size
        self.n_steps = min(math.ceil(steps), self.n_pieces)
        self.optimiser = Optimiser(model, settings, self.n_steps)
        self.notes = scale.apply(model, self.settings, sparse=rank_and_world_size()[1] == 1)
        self.epoch, self.best_epoch, self.best_score = 0, 0, -math.inf
        self.best: dict[str, Tensor] = {}
        self._step = _Step(model)
        self._call: nn.Module = self._step
        if rank_and_world_size()[1] > 1 and self.optimiser.weights:
            # Buffers are equal already: every process builds them from the same data and seed.
            self._call = nn.parallel.DistributedDataParallel(
                self._step, find_unused_parameters=True, broadcast_buffers=False
            )

    def epochs(
        self, validate: Callable[[Model], dict[str, float]], least_rise: float = 0.0
    ) -> Iterator[dict[str, Any]]:
        """Train until early stopping, yielding each epoch's record; then load the best weights.

        Epochs are compared by the `gain` that `validate` gives, or else by its metrics.
        """
        last = self.settings.epochs if self.optimiser.weights else 1
        while self.epoch < last and self.epoch - self.best_epoch < self.settings.patience:
            start = time.perf_counter()
            loss = self.train_epoch()
            record = {"epoch": self.epoch, "loss": loss, "train_seconds": time.perf_counter() - start}
            with self.optimiser.averaged():
                record |= validate(self.model.eval())
                score = record["gain"] if "gain" in record else selection_score(record)
                if score > self.best_score + least_rise:
                    self.best_epoch, self.best_score = self.epoch, score
                    self.best = {
                        name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()
                    }
            yield record
        self.model.eval().load_state_dict(self.best)

    def train_epoch(self) -> float:
        """One pass over the training cascades; the mean loss."""
        self.epoch += 1
        seed_with(*self.seed, self.epoch)
        precision = self.settings.precision
        if precision == "auto":
            precision = "bfloat16" if has_bfloat16(self.device) else "float32"
        with ops.use(self.settings.backend, precision):
            self.model.train().begin_epoch(self.epoch)
            if not self.optimiser.weights:
                return 0.0
            groups = self._groups()
            batches: Iterable[tuple[Batch, float]] = map(self._batch, groups)
            if self.device.type == "cuda":  # Copying a batch to the card would make each step wait for it.
                batches = list(batches)
            every, losses, rows = self.settings.graph_every or 1, [], 0
            self._step.states.gathered = []
            for number, (batch, share) in enumerate(
                progress.bar(batches, total=len(groups), desc=f"Epoch {self.epoch}")
            ):
                refresh = every > 1 and (number % every == 0 or number == len(groups) - 1)
                loss = self._call(batch, share, refresh)
                loss.backward()
                self.optimiser.step()
                if refresh:
                    self._step.states.hold()
                losses.append(loss.detach() * len(batch.rows) / max(share, 1e-9))
                rows += len(batch.rows) * bool(share)
        sums = torch.stack([torch.stack(losses).sum(), losses[0].new_tensor(rows)])
        if rank_and_world_size()[1] > 1:
            torch.distributed.all_reduce(sums)
        # The first look at a value in this epoch: steps never wait for the device.
        mean = float(sums[0] / sums[1])
        if not (math.isfinite(mean) and all(weight.sum().isfinite() for weight in self.optimiser.weights)):
            raise TrainingError(
                f"The loss or a weight is not finite in epoch {self.epoch}. "
                f"Try a train.learning_rate below {self.settings.learning_rate:g}, or train.clip=1."
            )
        return mean

    def _groups(self) -> list[np.ndarray]:
        """The pieces of each step of an epoch."""
        order = torch.randperm(len(self.pieces)).numpy()[: self.n_pieces]
        if not self.settings.batch_targets:
            return np.split(order, np.arange(self.settings.batch_size, len(order), self.settings.batch_size))
        sizes = self.pieces.sizes[order]
        return [order[group] for group in groups_of(sizes, sizes.sum() / self.n_steps)]

    def _batch(self, group: np.ndarray) -> tuple[Batch, float]:
        """This process's part of a step, on the device, with the weight that makes all parts one mean."""
        (rank, world), context = rank_and_world_size(), self.model.context
        mine = group[rank::world]
        batch = batch_of(self.pieces.take(mine if len(mine) else group), context, self.device)
        rows = len(batch_of(self.pieces.take(group), context).rows) if world > 1 else len(batch.rows)
        return training_view(self.model, batch), world * len(batch.rows) / rows if len(mine) else 0.0

    def state_dict(self) -> dict[str, Any]:
        counters = {name: getattr(self, name) for name in ("epoch", "best_epoch", "best_score", "best")}
        return counters | {"optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(saved["optimiser"])
        for name in ("epoch", "best_epoch", "best_score", "best"):
            setattr(self, name, saved[name])
