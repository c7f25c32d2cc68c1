"""From scores to the chance of being next: of each known user, and of someone new."""

import numpy as np
import torch
from torch import Tensor

from dmhant.data.batches import Batch
from dmhant.data.memory import Memory
from dmhant.data.prepared import Prepared

FLOOR = -1e30  # Stands for −∞, so that a row of them is uniform and not NaN.
PRIOR_TARGETS = 30  # A range of prefix lengths starts from the overall share, as if seen in so many targets.


def newcomer_chances(data: Prepared, prefix_lengths: np.ndarray) -> np.ndarray:
    """The chance that the next user is new: the newcomers' share in validation, after such prefixes."""
    if not data.context.known_only:
        return np.zeros(len(prefix_lengths))
    valid = data.splits.valid
    is_new, position = data.newcomers(valid)[valid.is_target], valid.position[valid.is_target]
    if not valid.n_targets:
        is_new, position = data.memory("train", False).derived(_latest_targets)
    doubling = np.frexp(position)[1]
    overall = (is_new.sum() + 0.5) / (len(is_new) + 1)
    shares = (np.bincount(doubling, is_new, 1) + PRIOR_TARGETS * overall) / (
        np.bincount(doubling, None, 1) + PRIOR_TARGETS
    )
    return shares[np.minimum(np.frexp(prefix_lengths)[1], len(shares) - 1)]


def _latest_targets(memory: Memory) -> tuple[np.ndarray, np.ndarray]:
    """Of the last tenth of the events: which were a user's first, and their positions."""
    cascades, latest = memory.cascades, memory.timeline[len(memory.timeline) * 9 // 10 :]
    latest = latest[cascades.position[latest] > 0]
    users = cascades.users[latest]
    is_first = memory.by_user[memory.user_offsets[users]] == latest
    return is_first & ~np.isin(users, memory.edges), cascades.position[latest]


def candidate_logits(block: Tensor, batch: Batch, rows: slice, are_logits: bool) -> Tensor:
    """(rows, N) logits of the users, with −∞ for those who are already in or not known yet."""
    assert batch.memory
    users = block[:, : batch.memory.n_users]
    logits = batch.prefixes[rows].mask((users if are_logits else users.log()).clamp(min=FLOOR))
    if batch.n_candidates is not None:
        limits = torch.as_tensor(batch.n_candidates[rows], device=block.device)
        logits.masked_fill_(torch.arange(logits.shape[1], device=block.device) >= limits[:, None], -torch.inf)
    return logits


def likeliest(logits: Tensor, top: int) -> tuple[Tensor, Tensor]:
    """Each row's `top` users (the lower number first among equals; then −1), and their softmax."""
    best, users = logits.topk(min(top + 1, logits.shape[1]), dim=1)
    tied = (best[:, 1:] == best[:, :-1]).any(1)  # `topk` leaves the order of equals open.
    users[tied] = logits[tied].argsort(dim=1, descending=True, stable=True)[:, : users.shape[1]]
    best, users = best[:, :top], users[:, :top]
    return users.masked_fill(best == -torch.inf, -1), logits.softmax(1).gather(1, users)
