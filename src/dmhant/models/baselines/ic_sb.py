"""IC-SB (Goyal et al., WSDM 2010): the independent cascade model with static Bernoulli probabilities."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import Model
from dmhant.models.baselines.common import precedences, require_graph, total_hazards
from dmhant.models.baselines.settings import ICSBSettings


class ICSB(Model):
    """score(v) = 1 − Π over the prefix of (1 − p_uv), the share of u's cascades that v did not join later."""

    logits = False

    def __init__(self, settings: ICSBSettings, context: Context) -> None:
        super().__init__(settings, context)
        followed = precedences(context).astype(np.float64)
        if settings.pairs == "friends":
            require_graph(context, "ic-sb with model.pairs=friends")
            followed = followed.multiply(context.friends)
        joined = np.maximum(np.bincount(context.cascades.users, minlength=context.n_users), 1)
        self.hazards = sparse.csr_array(followed)  # −log(1 − p_uv)
        chance = self.hazards.data / np.repeat(joined + settings.smoothing, np.diff(self.hazards.indptr))
        with np.errstate(divide="ignore"):
            self.hazards.data = -np.log1p(-chance).astype(np.float32)

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        def hazards(positions: slice) -> Tensor:
            rows = self.hazards[batch.cascades.users[positions]]
            return torch.as_tensor(rows.toarray(), device=batch.users.device)

        return (-torch.expm1(-sums) for sums in total_hazards(batch, hazards, self.context.n_users))
