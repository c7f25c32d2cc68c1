"""The sections on the test targets: against simple rules, by kind of target, and calibration."""

import math
from collections.abc import Mapping
from typing import Any

from dmhant.models.registry import spec_of
from dmhant.runs.comparison import METRIC, against_best_rule
from dmhant.runs.report import pictures
from dmhant.runs.report.parts import Block, Picture, Reported, Section, Table

ENOUGH_TARGETS = 30  # A group with fewer is not called best or worst.
ENOUGH_EXPECTED = 10  # Fewer expected hits than this say nothing of calibration.
TOLERANCE = 1.25  # Chances within this factor of what happened count as right.
_VERDICTS = {
    "better": "Yes. It is better than the best simple rule, {rule}.",
    "no better": "No. It is no better than the best simple rule, {rule}.",
    "too few targets": "There are too few test cases to tell whether it beats the best simple rule, {rule}.",
}
_METRICS = {"hits@10": "Next user in the top 10", "hits@100": "In the top 100", METRIC: "MAP@100"}
SLICINGS_SHOWN = {
    "length": "By users in the cascade so far",
    "activity": "By the next user's events in training",
}


def against_rules(run: Reported) -> Section:
    spec = spec_of(run.config.model.name)
    with run.scoring() as scores:
        ranks = (run.ranks or run.evaluator("test").ranks(scores))["users"]
        found = run.comparison or against_best_rule(
            spec.name, ranks, run.evaluator("valid"), run.evaluator("test")
        )
    rule, ours, theirs = spec_of(found["rule"]), ranks.metrics(), found["metrics"]
    gap = {key: 100 * value for key, value in found["differences"][METRIC].items()}
    answer = (
        f"{_VERDICTS[found['verdict']].format(rule=rule.label)} The user who came next was among its first "
        f"ten {ours['hits@10']:.1%} of the time, against {theirs['hits@10']:.1%}."
    )
    panels = {title: {"Model": ours[metric], "Rule": theirs[metric]} for metric, title in _METRICS.items()}
    blocks: list[Block] = [
        f"After each event of the test, the model ranked the users who were not in the cascade yet: "
        f"{len(ranks.cascade):,} rankings. The rule needs no training, and saw the same events. It was the "
        f"best of the rules on validation data. {rule.label}: {rule.summary[0].lower()}{rule.summary[1:]}.",
        Picture(pictures.bars(panels, ".1%", ours="Model"), "The model's test figures beside the rule's"),
        "MAP@100 gives 1 point for first place, ½ for second, and so on down to place 100. By that measure "
        f"the model less the rule is {gap['difference']:+.2f} points in a hundred, with a 95% interval from "
        f"{gap['low']:+.2f} to {gap['high']:+.2f}. The verdict goes by this interval.",
    ]
    if run.data.context.known_only:
        blocks.append(
            f"{ranks.missed.mean():.1%} of the next users had never been seen. No method can name them, so "
            "each counts as a miss."
        )
    else:
        blocks.append(
            "Users who are first seen later were ranked too (data.candidates=all), which flatters both."
        )
    if run.data.dataset.name in spec.trained_on:
        blocks.append("The shipped weights learnt from this data set's training events.")
    return Section("Does the model beat simple rules?", answer, blocks)


def strengths(by: Mapping[str, list[dict[str, Any]]]) -> Section:
    panels = {
        title: {f"{group['group']}  ({group['targets']:,})": group["hits@10"] for group in by[name]}
        for name, title in SLICINGS_SHOWN.items()
    }
    sentences = [
        _range_of(by["length"], "the size of the cascade so far"),
        _range_of(by["activity"], "the next user's number of events in training"),
    ]
    answer = " ".join(filter(None, sentences)) or "There are too few test cases to compare kinds of them."
    blocks: list[Block] = [
        "How often the next user was in the top 10. The number of test cases is in brackets; a bar with "
        f"fewer than {ENOUGH_TARGETS} is mostly chance.",
        Picture(pictures.bars(panels, ".0%"), "The share of next users in the top 10, by kind of case"),
    ]
    return Section("Where does it do well, and where badly?", answer, blocks)


def _range_of(groups: list[dict[str, Any]], subject: str) -> str:
    ranked = sorted((g for g in groups if g["targets"] >= ENOUGH_TARGETS), key=lambda g: g["hits@10"])
    if len(ranked) < 2 or ranked[0]["hits@10"] == ranked[-1]["hits@10"]:
        return ""
    worst, best = ranked[0], ranked[-1]
    return (
        f"Its top 10 is right most often when {subject} is {best['group']} ({best['hits@10']:.0%}), and "
        f"least when it is {worst['group']} ({worst['hits@10']:.0%})."
    )


def judged(group: Mapping[str, Any]) -> str:
    """A group's chances are wrong if they miss by more than the tolerance, and by more than noise does."""
    expected, observed = group["expected"], group["observed"]
    if max(expected, observed) < ENOUGH_EXPECTED:
        return "too few to tell"
    is_far = max(expected, observed) > TOLERANCE * min(expected, observed)
    if is_far and abs(expected - observed) > 2 * math.sqrt(expected):
        return "too high" if expected > observed else "too low"
    return "about right"


def trust(groups: list[dict[str, Any]]) -> Section:
    rows = [
        {
            "Chance given": _in_per_cent(group["probability"]),
            "Predictions": f"{group['predictions']:,}",
            "Expected to be right": f"{group['expected']:,.1f}",
            "Were right": f"{group['observed']:,}",
            "The chances are": judged(group),
        }
        for group in groups
    ]
    verdicts = {row["Chance given"]: row["The chances are"] for row in rows}
    wrong = [
        f"{verdict} for “{name}”" for name, verdict in verdicts.items() if verdict in ("too high", "too low")
    ]
    if "about right" not in verdicts.values():
        answer = f"No. They are {', and '.join(wrong)}." if wrong else "There are too few test cases to tell."
    elif wrong:
        answer = (
            f"In part. They are {', '.join(wrong)}, and about right in the other groups that can be judged."
        )
    else:
        answer = "Yes. In each group that is large enough to judge, about as many came next as it expected."
    blocks: list[Block] = [
        "Of all the users who are given a 10% chance, one in ten should come next. The table checks this for "
        "the ten likeliest users of each ranking, given that a known user is next, and for the chance of "
        f"someone new. “About right” is within {TOLERANCE - 1:.0%}, or within what chance alone explains.",
        Table(rows, words=("Chance given", "The chances are")),
    ]
    if known := [group for group in groups if group["expected"] and group["probability"] != "someone new"]:
        blocks.append(
            Picture(pictures.reliability(known), "The share who came next, against the chance given")
        )
    return Section("Can its probabilities be trusted?", answer, blocks)


def _in_per_cent(name: str) -> str:
    bounds = name.split(" to ")
    return " to ".join(f"{100 * float(bound):g}%" for bound in bounds) if len(bounds) == 2 else name
