"""AdamW with its schedules, sparse gradients and weight averaging."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn, optim

from dmhant.training.settings import TrainSettings

EPSILON = 1e-8


def _rate_factor(settings: TrainSettings, steps_per_epoch: int, steps_done: int) -> float:
    """The next step's learning rate, as a share of the peak."""
    step = steps_done + 1
    if settings.schedule == "warm-up":
        return min(step / settings.warm_up, math.sqrt(settings.warm_up / step))
    if settings.schedule == "one-cycle":
        progress = step / (settings.epochs * steps_per_epoch + 1)
        return min(progress / 0.15, (1 - progress) / 0.85)
    return 1.0


class Optimiser:
    def __init__(self, model: nn.Module, settings: TrainSettings, steps_per_epoch: int) -> None:
        self.settings, self.steps_per_epoch = settings, steps_per_epoch
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._averages = [weight.detach().clone() for weight in self.weights if settings.average]
        is_matrix = {weight: weight.ndim > 1 and weight.shape[1] > 1 for weight in self.weights}
        groups = [
            {"params": [w for w in self.weights if is_matrix[w]], "weight_decay": settings.weight_decay},
            {"params": [w for w in self.weights if not is_matrix[w]], "weight_decay": 0.0},
        ]
        self._adam = optim.AdamW(groups, settings.learning_rate, settings.betas, EPSILON, fused=True)
        self._start_schedule(0)

    def _start_schedule(self, steps_done: int) -> None:
        factor = partial(_rate_factor, self.settings, self.steps_per_epoch)
        self._schedule = optim.lr_scheduler.LambdaLR(self._adam, factor, steps_done - 1)

    @property
    def steps(self) -> int:
        return self._schedule.last_epoch

    @torch.no_grad()
    def step(self) -> None:
        """Update the weights that have a gradient, and clear the gradients."""
        if self.settings.clip:  # `clip_grad_norm_` cannot take the norm of a sparse gradient.
            grads = [weight.grad for weight in self.weights if weight.grad is not None]
            norm = nn.utils.get_total_norm([g.coalesce().values() if g.is_sparse else g for g in grads])
            nn.utils.clip_grads_with_norm_(self.weights, self.settings.clip, norm)
        for group in self._adam.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.grad.is_sparse:
                    self._sparse_step(weight, weight.grad.coalesce(), group["lr"], group["weight_decay"])
        self._adam.step()
        self._adam.zero_grad()
        self._schedule.step()
        every = math.ceil(self.steps_per_epoch / 16)
        if self._averages and self.steps % every == 0:
            horizon = min(self.settings.average * self.steps_per_epoch, self.steps / 2)
            average = optim.swa_utils.get_ema_multi_avg_fn(decay=max(1 - every / horizon, 0))
            average(self._averages, self.weights, None)

    def _sparse_step(self, weight: Tensor, grad: Tensor, rate: float, decay: float) -> None:
        """AdamW on the rows that `grad` touches. The state is shared, as the next gradient may be dense."""
        state, betas = self._adam.state[weight], self.settings.betas
        steps = int(state.pop("step", 0))
        # SparseAdam has no decay, and adds ε before it corrects the bias, where AdamW does so after.
        weight[grad.indices()[0]] *= 1 - rate * decay
        sparse_adam = optim.SparseAdam(
            [weight], rate, betas, EPSILON * math.sqrt(1 - betas[1] ** (steps + 1))
        )
        sparse_adam.state[weight], weight.grad = state | {"step": steps} if state else {}, grad
        sparse_adam.step()
        state |= sparse_adam.state[weight] | {"step": weight.new_full((), steps + 1, dtype=torch.float32)}
        weight.grad = None

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the averaged weights in place of the current ones for a block."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        """By value: cuDNN needs a recurrent layer's weights to stay in their one block of memory."""
        for weight, average in zip(self.weights, self._averages, strict=False):
            current = weight.detach().clone()
            weight.data.copy_(average)
            average.copy_(current)

    def state_dict(self) -> dict[str, Any]:
        """The steps taken, and in the order of `weights`, AdamW's state and the average of each."""
        states = [self._adam.state[weight] for weight in self.weights]
        return {"steps": self.steps, "adam": states, "averages": self._averages}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """A weight that has gained inputs since starts afresh."""
        self._start_schedule(saved["steps"])
        for weight, state in zip(self.weights, saved["adam"], strict=True):
            if state and state["exp_avg"].shape == weight.shape:
                self._adam.state[weight] = {
                    key: value.to(weight.device, copy=True) for key, value in state.items()
                }
        for average, value in zip(self._averages, saved["averages"], strict=True):
            if value.shape == average.shape:
                average.copy_(value)
