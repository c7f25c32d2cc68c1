"""Whether a model is any good: its test figures beside those of the best simple rule."""

from functools import partial
from typing import Any

import numpy as np

from dmhant.evaluation.evaluator import Evaluator
from dmhant.evaluation.intervals import paired_differences
from dmhant.evaluation.metrics import Ranks, selection_score
from dmhant.models.base import Model
from dmhant.models.protocols import Calibrated
from dmhant.models.registry import MODELS, build
from dmhant.models.rules import CHOICE_TARGETS
from dmhant.models.scoring import scores_of

METRIC = "map@100"
FEWEST_TARGETS, FEWEST_CASCADES = 100, 10  # With fewer, an interval is not to be trusted.
AMPLE_TARGETS = 500  # With fewer, an interval that includes zero settles nothing.


def against_best_rule(name: str, ranks: Ranks, valid: Evaluator, test: Evaluator) -> dict[str, Any]:
    """The rule is chosen on validation data, and ranks the same test targets from the same memory.

    Returns:
        `rule`, its test `metrics`, the model's paired `differences` from it, and the `verdict`.
    """
    sample, rules = valid.sample(CHOICE_TARGETS), dict[str, Model]()
    for spec in MODELS.values():
        if spec.simple and spec.name != name:
            rule = build(spec.settings.checked({"name": spec.name, "live": test.live}), test.data.context)
            rules[spec.name] = rule.eval()
            if isinstance(rule, Calibrated):
                rule.calibrate(valid)
    best = max(rules, key=lambda rule: selection_score(sample.metrics(partial(scores_of, rules[rule]))))
    theirs = test.ranks(partial(scores_of, rules[best]))["users"]
    differences = paired_differences(ranks, theirs)
    return {
        "rule": best,
        "metrics": theirs.metrics(),
        "differences": differences,
        "verdict": _verdict(ranks, differences[METRIC]),
    }


def _verdict(ranks: Ranks, difference: dict[str, float]) -> str:
    n_targets = len(ranks.cascade)
    if n_targets < FEWEST_TARGETS or len(np.unique(ranks.cascade)) < FEWEST_CASCADES:
        return "too few targets"
    if difference["low"] > 0:
        return "better"
    return "too few targets" if difference["high"] > 0 and n_targets < AMPLE_TARGETS else "no better"
