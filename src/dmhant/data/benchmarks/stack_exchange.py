"""The threads of a Stack Exchange site as an event table."""

from pathlib import Path

import pandas as pd

from dmhant.util.errors import DataError

QUESTION, ANSWER = "1", "2"  # Values of PostTypeId


def thread_events(folder: Path) -> pd.DataFrame:
    """A row for each question, answer and comment on either.

    The cascade is the question's id, and its text the title. The source is the author of the post answered.
    """
    names = "Id", "PostTypeId", "ParentId", "OwnerUserId", "CreationDate", "Title"
    posts = _read(folder / "Posts.csv.gz", *names).rename(columns={"OwnerUserId": "UserId"})
    comments = _read(folder / "Comments.csv.gz", "PostId", "UserId", "CreationDate")
    posts = posts[posts["PostTypeId"].isin([QUESTION, ANSWER])]
    posts["cascade"] = posts["Id"].where(posts["PostTypeId"] == QUESTION, posts["ParentId"])
    comments = comments.merge(posts[["Id", "cascade"]], left_on="PostId", right_on="Id")
    events, by_id = pd.concat([posts, comments], ignore_index=True), posts.set_index("Id")
    events = events.rename(columns={"UserId": "user", "CreationDate": "time"})
    events["text"] = events["cascade"].map(by_id["Title"])
    # A thread's first row has no source, which would be taken for its root.
    first = events["cascade"].map(
        events.dropna(subset="user").sort_values("time").groupby("cascade")["time"].first()
    )
    answered = events["PostId"].fillna(events["ParentId"]).map(by_id["UserId"])
    events["source"] = answered.where(events["time"] > first)
    return events[["cascade", "user", "time", "source", "text"]]


def _read(path: Path, *columns: str) -> pd.DataFrame:
    try:
        return pd.read_csv(path, usecols=list(columns), dtype=str)
    except (OSError, EOFError, ValueError) as error:
        raise DataError(f"{path} cannot be read: {error}. Remove it, and it is downloaded again.") from None
