"""What changes with the size of the data: the size of a step, two approximations, and a refusal."""

import math

import psutil
import torch
from torch import Tensor

from dmhant.data.context import Context
from dmhant.models.base import Model
from dmhant.nn import Output
from dmhant.training.settings import TrainSettings
from dmhant.util.errors import TrainingError

SAMPLED_FROM = 50_000  # Users from which the softmax is sampled.
NEGATIVES = 8192
HELD_FROM = 4_000_000  # Graph work, in edges, from which states are held over several steps.
WORK_PER_STEP = 1_000_000
WORK_PER_TARGET = 100  # The same allowance, where steps are counted in targets
SMALL_STEP, MOST_TARGETS_PER_STEP = 512, 2048  # `steps_per_epoch` grows only small steps, and only so far.
FEWEST_STEPS = 32  # `max_batch_size` leaves an epoch this many.
PASSES_PER_EPOCH = 8  # The fewest passes over the graph that an epoch makes, if it has as many steps.


def fitted_to_size(settings: TrainSettings, context: Context) -> TrainSettings:
    """`settings` with the size of a step, `negatives` and `graph_every` chosen, where the user has not."""
    if settings.max_batch_size:
        grown = min(len(context.cascades) // FEWEST_STEPS, settings.max_batch_size)
        settings = settings.model_copy(update={"batch_size": max(settings.batch_size, grown)})
    if settings.steps_per_epoch and not settings.batch_targets:
        n_targets = context.cascades.n_targets
        grown = min(n_targets // settings.steps_per_epoch, MOST_TARGETS_PER_STEP)
        if settings.batch_size * n_targets / len(context.cascades) < min(grown, SMALL_STEP):
            settings = settings.model_copy(update={"batch_targets": grown})
    work = context.friends.nnz + 4 * context.n_users + 8 * len(context.cascades.users)
    if settings.batch_targets:
        steps = math.ceil(context.cascades.n_targets / settings.batch_targets)
        affordable = work // (WORK_PER_TARGET * settings.batch_targets)
    else:
        steps = math.ceil(len(context.cascades) / settings.batch_size)
        affordable = work // WORK_PER_STEP if work >= HELD_FROM else 1
    automatic = {
        "negatives": NEGATIVES if context.n_users >= SAMPLED_FROM else 0,
        "graph_every": max(min(affordable, steps // PASSES_PER_EPOCH), 1),
    }
    changes = {key: value for key, value in automatic.items() if getattr(settings, key) is None}
    if (settings.negatives or 0) >= context.n_users:  # The full softmax is then the cheaper one.
        changes["negatives"] = 0
    return settings.model_copy(update=changes)


def apply(model: Model, settings: TrainSettings, sparse: bool) -> list[str]:
    """Switch the sampled softmax on or off, and name the approximations in use."""
    outputs = [module for module in model.modules() if isinstance(module, Output)]
    for output in outputs:
        output.negatives, output.sparse = settings.negatives or 0, sparse
    notes = []
    if settings.negatives and outputs:
        notes.append(f"Training uses a sampled softmax with {settings.negatives:,} draws (train.negatives).")
    if settings.graph_every != 1 and type(model).graph_states is not Model.graph_states:
        notes.append(
            f"The whole graph is convolved once in {settings.graph_every} steps (train.graph_every)."
        )
    return notes


def memory_needed(context: Context, width: int) -> int:
    """The bytes that training DMHANT takes at its peak, with the kernels or with the plain statements.

    Fitted a little above measured peaks. Users bring tables, their gradients and Adam's state; events bring
    the hypergraph's states; the constant covers the libraries, one batch and the operations' chunks.
    """
    rows = 21 * context.n_users + 7 * len(context.cascades.users)
    return 4 * width * rows + 140 * context.edges.shape[1] + 850_000_000


def refuse_if_too_large(context: Context, width: int, device: torch.device) -> None:
    """Stop before building a network that cannot be trained in the device's memory."""
    need = memory_needed(context, width)
    have = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total
    if need > have:
        raise TrainingError(
            f"{context.n_users:,} users, {context.edges.shape[1]:,} edges and "
            f"{len(context.cascades.users):,} events at width {width} need about {need / 1e9:.1f} GB, "
            f"and the limit is this {device.type} device's {have / 1e9:.1f} GB. "
            "Lower model.width, set data.users=cascades, or use fewer cascades."
        )


class HeldStates:
    """Convolves the whole graph only every few steps.

    In between, steps read the last states and add up their gradients; the next pass over the graph carries
    that sum back to the weights.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.gathered: list[Tensor] = []

    def refresh(self) -> Tensor | float:
        """Compute new states, and return the term of the loss whose gradient is the one gathered."""
        self.model.held = None
        states = self.model.held = self.model.graph_states()
        pairs = zip(states, self.gathered, strict=False)
        terms = [
            (
                state.index_select(0, held.grad._indices()[0]) * held.grad._values()
                if held.grad.is_sparse
                else state * held.grad
            ).sum()
            for state, held in pairs
            if held.grad is not None
        ]
        self.gathered = []
        return sum(term - term.detach() for term in terms)

    def hold(self) -> None:
        """After the step that refreshed them, keep the states for the next ones."""
        self.gathered = [state.detach().requires_grad_() for state in self.model.held or ()]
        self.model.held = tuple(self.gathered)
