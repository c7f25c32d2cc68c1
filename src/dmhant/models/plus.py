"""DMHANT+: the evidence scorer, and the paper's network beside it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dmhant.data.batches import Batch, network_view
from dmhant.data.context import Context
from dmhant.data.dataset import Dataset
from dmhant.evaluation.evaluator import Evaluator
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.models.base import Model
from dmhant.models.dmhant import DMHANT
from dmhant.models.evidence import Evidence
from dmhant.models.mixture import Mixture, fitted_mixture
from dmhant.models.protocols import Gain, Stage
from dmhant.models.settings import DMHANTPlusSettings
from dmhant.nn.output import PRODUCT_ROWS, blocks
from dmhant.ops.graph import constants
from dmhant.util import progress

SCORER_ALONE = (1.0, 0.0, 0.0)
# The mixture is fitted on so many validation targets, and so many drawn candidates for each.
MIXTURE_TARGETS, DRAWS = 8000, 127


class _Drawn(NamedTuple):
    """A batch's rankable rows, with their drawn users, the scorer's logits and the sampling's corrections."""

    batch: Batch
    rows: Tensor
    users: Tensor
    logits: Tensor
    corrections: Tensor


def _numbers_of_most_active(context: Context, most: int | None) -> np.ndarray | None:
    """(N + 1,) each user's number in the network; −1 for the rest, and at the end. None if it has all."""
    if most is None or context.n_users <= most:
        return None
    events = np.bincount(context.cascades.users, minlength=context.n_users)
    numbers = np.full(context.n_users + 1, -1)
    numbers[np.sort(np.argsort(-events, kind="stable")[:most])] = np.arange(most)
    return numbers


class DMHANTPlus(Model):
    """score(v) = a·f(features(v, prefix)) + b·w_vᵀh + c·b_v, where w_vᵀh + b_v is DMHANT's logit.

    The two parts are trained apart. The network soon knows its training cascades by heart, so (a, b, c) are
    fitted on validation cascades, which neither part has seen.
    """

    settings: DMHANTPlusSettings
    mixture: Tensor
    output_rows: Tensor

    def __init__(self, settings: DMHANTPlusSettings, context: Context) -> None:
        super().__init__(settings, context)
        network = settings.network
        if network.gcn is None:
            network = network.model_copy(update={"gcn": bool(context.edges.size) or not network.hant})
        self.network_numbers = numbers = _numbers_of_most_active(context, settings.network_users)
        self.evidence = Evidence(settings.scorer, context)
        self.network = DMHANT(network, context if numbers is None else context.among(numbers[:-1]))
        self.live = self.evidence.live
        self._validation_draws: list[_Drawn] = []  # Kept from the network's stage until `calibrate`
        self.register_buffer("mixture", torch.tensor(SCORER_ALONE))
        constants(self, output_rows=np.append(np.arange(context.n_users), -1) if numbers is None else numbers)

    def stages(self) -> list[Stage]:
        (scorer,), least = self.evidence.stages(), self.settings.least_gain
        gain = None if least is None else Gain(self._gain_meter, least)
        cascades = None if self.network_numbers is None else self.network.context.cascades
        stages = [scorer._replace(name="evidence", train=self.settings.scorer.training())]
        if self.network.context.cascades.n_targets:  # The most active users may never meet.
            stages.append(Stage("network", self.network, gain=gain, cascades=cascades))
        return stages

    def view(self, batch: Batch) -> tuple[Batch | None, np.ndarray]:
        """The batch's `network_view`, in the network's numbers of users."""
        numbers, users = self.network_numbers, batch.cascades.users
        renumbered = None if numbers is None else numbers[users.clip(-1, self.context.n_users)]
        return network_view(batch, self.network.context, renumbered)

    def prefix_states(self, batch: Batch) -> Tensor:
        """(R, d) the network's h; zero after a prefix of which it knows nobody."""
        view, source = self.view(batch)
        none = self.mixture.new_zeros(1, self.network.output.weight.shape[1])
        states = torch.cat([self.network.encode_rows(view), none] if view else [none])
        return states[self.evidence.on_device(source)]

    def terms(self, states: Tensor, users: Tensor, logits: Tensor) -> Tensor:
        """(R, n, 3) what the mixture weighs. The network takes a user whom it lacks for its least likely."""
        output, rows = self.network.output, self.output_rows[users.clamp(-1, self.context.n_users)]
        known, rows = rows >= 0, rows.clamp(min=0)
        spans = blocks(len(states), len(output.weight), PRODUCT_ROWS)
        affinity = torch.cat([(states[span] @ output.weight.T).gather(1, rows[span]) for span in spans])
        bias = output.bias[:, 0][rows].where(known, output.bias.min())
        return torch.stack([logits, affinity * known, bias], dim=2)

    def _draws(self, validation: Evaluator) -> list[_Drawn]:
        """What the trained scorer makes of the validation targets. It also settles its shortlist."""
        self.evidence.calibrate(validation)
        draws = []
        for batch in validation.sample(MIXTURE_TARGETS).batches:
            drawn, on_device = self.evidence.extractor.sample(batch, DRAWS), self.evidence.on_device
            rows = on_device(drawn.corrections[:, 0] > NOT_DRAWN)
            columns = on_device(drawn.users), self.evidence.logits_of(drawn)[0], on_device(drawn.corrections)
            if rows.any():
                draws.append(_Drawn(batch, rows, *(column[rows] for column in columns)))
        return draws

    def _mixtures(self, draws: list[_Drawn]) -> tuple[Mixture, Mixture]:
        """The best weights with the network, and without."""
        if not draws:
            return Mixture(np.array(SCORER_ALONE), 0.0), Mixture(np.ones(1), 0.0)
        terms = torch.cat([self.terms(self.prefix_states(d.batch)[d.rows], d.users, d.logits) for d in draws])
        corrections = torch.cat([drawn.corrections for drawn in draws])
        return fitted_mixture(terms, corrections), fitted_mixture(terms[..., :1], corrections)

    def _gain_meter(self, validation: Evaluator) -> Callable[[], float]:
        draws = self._validation_draws = self._draws(validation)

        def gain() -> float:
            mixed, alone = self._mixtures(draws)
            self.mixture.copy_(torch.from_numpy(mixed.weights))
            return alone.surprise - mixed.surprise

        return gain

    def calibrate(self, validation: Evaluator) -> None:
        mixed, alone = self._mixtures(self._validation_draws or self._draws(validation))
        weights, least, self._validation_draws = mixed.weights, self.settings.least_gain, []
        if least and alone.surprise - mixed.surprise < least:
            progress.note(
                "The network adds too little on validation data, so it is left out (model.least_gain)."
            )
            weights = alone.weights * SCORER_ALONE
        self.mixture.copy_(torch.from_numpy(weights))

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        if not self.mixture[1:].any():
            return self.evidence.scores(batch, lambda rows, users, logits: logits * self.mixture[0])
        states = self.prefix_states(batch)
        return self.evidence.scores(
            batch, lambda rows, users, logits: self.terms(states[rows], users, logits) @ self.mixture
        )

    def explain(self, query: Batch, users: Sequence[np.ndarray], dataset: Dataset) -> list[dict[str, Any]]:
        reasons, output, shares = self.evidence.explain(query, users, dataset), self.network.output, []
        trained = slice(self.network.context.n_users)
        for state, chosen in zip(self.prefix_states(query), users, strict=True):
            listed = self.evidence.on_device(chosen)[None]
            mean = (
                self.mixture[1] * output.weight[trained].mean(0) @ state
                + self.mixture[2] * output.bias[trained].mean()
            )
            shares += (
                self.terms(state[None], listed, torch.zeros_like(listed, dtype=state.dtype))[0] @ self.mixture
                - mean
            ).tolist()
        for reason, network in zip(reasons, shares, strict=True):
            scaled = {
                group: float(self.mixture[0]) * share for group, share in reason["evidence"]["shares"].items()
            }
            reason["evidence"]["shares"] = scaled | {"network": network}
        return reasons
