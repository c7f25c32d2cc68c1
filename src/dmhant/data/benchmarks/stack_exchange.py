"""The threads of a Stack Exchange site as an event table."""

from pathlib import Path

import pandas as pd

from dmhant.util.errors import DataError

QUESTION, ANSWER = "1", "2"  # Values of PostTypeId


def thread_events(folder: Path) -> pd.DataFrame:
    """A row for each question, answer and comment on either. The cascade is the question's id."""
    posts = _read(folder / "Posts.csv.gz", "Id", "PostTypeId", "ParentId", "OwnerUserId", "CreationDate")
    comments = _read(folder / "Comments.csv.gz", "PostId", "UserId", "CreationDate")
    posts = posts[posts["PostTypeId"].isin([QUESTION, ANSWER])].rename(columns={"OwnerUserId": "UserId"})
    posts["cascade"] = posts["Id"].where(posts["PostTypeId"] == QUESTION, posts["ParentId"])
    comments = comments.merge(posts[["Id", "cascade"]], left_on="PostId", right_on="Id")
    events = pd.concat([posts, comments], ignore_index=True)
    return events.rename(columns={"UserId": "user", "CreationDate": "time"})[["cascade", "user", "time"]]


def _read(path: Path, *columns: str) -> pd.DataFrame:
    try:
        return pd.read_csv(path, usecols=list(columns), dtype=str)
    except (OSError, EOFError, ValueError) as error:
        raise DataError(f"{path} cannot be read: {error}. Remove it, and it is downloaded again.") from None
