"""The section of real test cascades, each with the model's prediction and what then happened."""

import math

import numpy as np
import pandas as pd

from dmhant.data.cascades import Cascades
from dmhant.models.protocols import Explains
from dmhant.runs.predictor import Predictor
from dmhant.runs.report.parts import Block, Heading, Quote, Reported, Section, Table
from dmhant.util.text import counted

EXAMPLES, LISTED, LATEST_USERS, QUOTED = 3, 5, 8, 300


def examples(run: Reported) -> Section:
    test, targets, rng = run.data.splits.test, run.targets(), np.random.default_rng(0)
    drawn = targets.assign(owner=test.owner[test.is_target]).iloc[rng.permutation(len(targets))]
    drawn = drawn.sort_values("newcomer", kind="stable").drop_duplicates("owner").head(EXAMPLES)
    blocks = [
        block
        for _, target in drawn.iterrows()
        for block in _example(
            run, test.take(np.array([target["owner"]]), np.array([target["position"]])), target
        )
    ]
    known = " whose next user was known," * bool(targets["newcomer"].any() and not drawn["newcomer"].any())
    answer = (
        f"{counted(len(drawn), 'test case')}{known or ','} drawn at random and not for how well they went."
    )
    return Section("What do its predictions look like?", answer, blocks, in_short=False)


def _example(run: Reported, prefix: Cascades, target: pd.Series) -> list[Block]:
    dataset, predictor = run.data.dataset, Predictor(run.model, run.data, run.device)
    with run.scoring():
        likeliest = predictor.one(prefix, LISTED, isinstance(run.model, Explains), "evaluation")
    rows = [
        {"User": entry["user"], "Chance": f"{entry['probability']:.1%}"}
        | ({"Why": entry["explanation"]} if "explanation" in entry else {})
        for entry in likeliest.to_dict("records")
    ]
    text = "" if dataset.texts is None else dataset.texts[prefix.keys[0]]
    users = dataset.user_ids[prefix.users].tolist()
    earlier = f"{len(users) - LATEST_USERS:,} earlier, then " * (len(users) > LATEST_USERS)
    place = "had never been seen" if target["newcomer"] else f"was ranked {math.ceil(target['rank']):,}"
    marked = next((number for number, row in enumerate(rows) if row["User"] == target["user"]), None)
    return [
        Heading(f"Cascade {target['cascade']}"),
        *[Quote(text[:QUOTED] + "…" * (len(text) > QUOTED))] * bool(text),
        f"In so far: {earlier}{', '.join(users[-LATEST_USERS:])}.",
        *[Table(rows, words=("User", "Why"), marked=marked)] * bool(rows),
        f"Next came {target['user']}, who {place}.",
    ]
