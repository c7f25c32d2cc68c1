"""The sections on the log itself: what it holds, and who starts its widest cascades."""

import numpy as np
import pandas as pd

from dmhant.data import describe
from dmhant.data.dataset import Dataset
from dmhant.evidence.explain import span_in_words
from dmhant.runs.report.parts import Block, Bullets, Heading, Picture, Reported, Section, Table
from dmhant.util.text import counted

STARTERS = 10
_SPLITS = {
    "time": "The model learnt from the earliest 80% of the events, and was tested on the latest 10%.",
    "start": "The model learnt from the 80% of cascades that started first, and was tested on the last 10%.",
    "random": "The model learnt from a random 80% of the cascades, and was tested on another 10%.",
    "given": "The model learnt from the training files, and was tested on the test files.",
}


def the_data(run: Reported) -> Section:
    data, dataset = run.data, run.data.dataset
    cascades, edges = dataset.cascades, dataset.edges.shape[1]
    answer = (
        f"{counted(len(cascades), 'cascade')} with {counted(len(cascades.users), 'event')} by "
        f"{counted(len(np.unique(cascades.users)), 'user')}{_period(dataset)}."
    )
    blocks: list[Block] = [
        "A cascade is one item, such as a post, with the users who joined it, in order. An event is a user's "
        f"first action in a cascade. The median cascade has {np.median(cascades.lengths):,g} users, and the "
        f"largest {cascades.lengths.max():,}. "
        + (f"There are {counted(edges, 'friendship link')}. " if edges else "There is no friendship graph. ")
        + "The items have text." * (dataset.texts is not None),
        Picture(describe.plot(dataset, titled=False), "How cascades' lengths and users' activity are spread"),
    ]
    if data.splits.test.n_targets:
        names = "Training", "Validation, to choose settings", "Test, for this report"
        rows = [
            {"Part": name, "Cascades": f"{len(part):,}", "Next users to predict": f"{part.n_targets:,}"}
            for name, part in zip(names, data.splits.parts(), strict=True)
        ]
        blocks += [_SPLITS[data.context.split], Table(rows, words=("Part",))]
    notes = [*dataset.notes, *data.notes()]
    blocks += [Heading("What loading set aside or noticed"), Bullets(notes) if notes else "Nothing."]
    return Section("What is the data?", answer, blocks)


def _period(dataset: Dataset) -> str:
    if dataset.settings.clock != "absolute":
        return ""
    first, last = np.nanmin(dataset.cascades.times), np.nanmax(dataset.cascades.times)
    if not dataset.dated:
        return f", over {span_in_words(last - first, dataset.seconds_per_unit)}"
    return ", from {} to {}".format(*np.array([first, last], np.int64).astype("M8[s]").astype("M8[D]"))


def starters(run: Reported) -> Section:
    title, dataset = "Who starts the widest cascades?", run.data.dataset
    cascades = dataset.cascades
    roots, is_joiner = cascades.users[cascades.offsets[:-1]], cascades.position > 0
    joiners = pd.Series(cascades.users[is_joiner]).groupby(roots[cascades.owner[is_joiner]])
    reach = joiners.nunique().nlargest(STARTERS)
    if reach.empty:
        return Section(title, "Nobody has joined a cascade yet.")
    sizes = pd.Series(cascades.lengths).groupby(roots).agg(["size", "median", "max"])
    rows = [
        {
            "User": dataset.user_ids[user],
            "Users reached": f"{reached:,}",
            "Cascades started": f"{sizes['size'][user]:,}",
            "Median size": f"{sizes['median'][user]:,g}",
            "Largest": f"{sizes['max'][user]:,}",
        }
        for user, reached in reach.items()
    ]
    widest = counted(reach.iloc[0], "different user")
    answer = f"The cascades of user {rows[0]['User']} reached the most: {widest}."
    caution = (
        "This is what happened in the whole log. It does not show that the same item would spread further "
        "from these users. The command “dmhant seeds” chooses a set of users whose audiences overlap little."
    )
    return Section(title, answer, [Table(rows, words=("User",)), caution])
