"""False edges and memberships, for the study of robustness (`data.noise`)."""

from dataclasses import replace

import numpy as np

from dmhant.data.context import Context
from dmhant.data.dataset import distinct_edges
from dmhant.data.events import first_events


def with_noise(context: Context, share: float, seed: int) -> Context:
    """Add random edges, and put random users right after random events, at those events' times."""
    rng, n_users, cascades = np.random.default_rng([seed, 1]), context.n_users, context.cascades
    false_edges = rng.integers(n_users, size=(2, round(share * context.edges.shape[1])))
    real = len(cascades.users)
    after = np.concatenate([np.arange(real), rng.integers(real, size=round(share * real))])
    users = np.concatenate([cascades.users, rng.integers(n_users, size=len(after) - real)])
    kept = first_events(cascades.owner[after], users)  # Real events come first, and so win over false ones.
    kept = kept[np.argsort(after[kept], kind="stable")]
    lengths = np.bincount(cascades.owner[after[kept]], minlength=len(cascades))
    noisy = replace(cascades.arranged(np.arange(len(cascades)), lengths, after[kept]), users=users[kept])
    edges = distinct_edges(np.concatenate([context.edges, false_edges], axis=1))
    return replace(context, edges=edges, cascades=noisy)
