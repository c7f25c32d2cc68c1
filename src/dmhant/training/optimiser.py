"""Adam with its schedules and weight averaging.

It calls PyTorch's functional Adam: `torch.optim.Optimizer` imports the compiler, which takes longer than
several small epochs, and has no one class for dense and sparse gradients.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from dmhant.training.settings import TrainSettings


def learning_rate(settings: TrainSettings, step: int, steps: int) -> float:
    """The rate at `step`, from 1, out of `steps` in all."""
    if settings.schedule == "warm-up":
        return settings.learning_rate * min(step / settings.warm_up, math.sqrt(settings.warm_up / step))
    if settings.schedule == "one-cycle":
        done = step / (steps + 1)
        return settings.learning_rate * min(done / 0.15, (1 - done) / 0.85)
    return settings.learning_rate


class Optimiser:
    def __init__(self, model: nn.Module, settings: TrainSettings, steps_per_epoch: int) -> None:
        self.settings, self.steps_per_epoch, self.steps = settings, steps_per_epoch, 0
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.state: dict[str, list[Tensor]] = {
            "means": [torch.zeros_like(weight) for weight in self.weights],
            "squares": [torch.zeros_like(weight) for weight in self.weights],
            "counts": [weight.new_zeros((), dtype=torch.float32) for weight in self.weights],
            "averages": [weight.detach().clone() for weight in self.weights if settings.average],
        }

    @torch.no_grad()
    def step(self) -> None:
        """Update the weights that have a gradient, and clear the gradients."""
        settings = self.settings
        self.steps += 1
        rate = learning_rate(settings, self.steps, settings.epochs * self.steps_per_epoch)
        tensors = zip(self.weights, *(self.state[key] for key in ("means", "squares", "counts")), strict=True)
        groups: dict[bool, list[tuple[Tensor, ...]]] = {True: [], False: []}
        sparse = []
        for weight, mean, square, count in tensors:
            grad, weight.grad = weight.grad, None
            if grad is None:
                continue
            parts: tuple[Tensor, ...] = (
                weight,
                grad.coalesce() if grad.is_sparse else grad.contiguous(),
                mean,
                square,
            )
            if grad.is_sparse:  # Only the rows that the step touched are read and written.
                rows, whole = parts[1].indices()[0], (weight, mean, square)
                parts = (weight[rows], parts[1].values(), mean[rows], square[rows])
                sparse.append((rows, whole, (parts[0], *parts[2:])))
            groups[weight.ndim > 1 and weight.shape[1] > 1].append((*parts, count))
        if settings.clip:
            grads = [parts[1] for group in groups.values() for parts in group]
            torch._foreach_mul_(grads, (settings.clip / nn.utils.get_total_norm(grads)).clamp(max=1))
        for is_matrix, group in groups.items():
            if group:
                weights, grads, means, squares, counts = map(list, zip(*group, strict=True))
                adam(
                    weights, grads, means, squares, [], counts, fused=True, decoupled_weight_decay=True,
                    amsgrad=False, beta1=settings.betas[0], beta2=settings.betas[1], lr=rate,
                    weight_decay=settings.weight_decay * is_matrix, eps=1e-8, maximize=False,
                )  # fmt: skip
        for rows, whole, changed in sparse:
            for tensor, part in zip(whole, changed, strict=True):
                tensor.index_copy_(0, rows, part)
        self._average()

    def _average(self) -> None:
        every = math.ceil(self.steps_per_epoch / 16)
        if self.settings.average and self.steps % every == 0:
            horizon = min(self.settings.average * self.steps_per_epoch, self.steps / 2)
            torch._foreach_lerp_(self.state["averages"], list(self.weights), min(every / horizon, 1))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the averaged weights in place of the current ones for a block."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for weight, average in zip(self.weights, self.state["averages"], strict=False):
            weight.data, average.data = average.data, weight.data

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, **self.state}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.steps = saved["steps"]
        for key, tensors in self.state.items():
            for tensor, value in zip(tensors, saved[key], strict=True):
                tensor.copy_(value)
