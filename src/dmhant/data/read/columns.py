"""Which column is which, by the usual names. Letter case, spaces and punctuation do not count."""

import re
from collections.abc import Sequence

from dmhant.data.settings import Columns
from dmhant.util.errors import DataError, suggestion

# Patterns for a whole name without its punctuation; an earlier one wins over a later one.
USUAL = {
    "cascade": (
        "cascades?(id)?",
        "(item|post|message|msg|tweet|thread|topic|story|article|content|news|video|info)(id)?"
        "|cid|url|hashtag",
    ),
    "user": ("users?(id)?", "(author|account|actor|member|node|person)(id)?|uid|username|screenname|handle"),
    "time": (
        "(time|timestamp|datetime)s?",
        "t|ts|date|when|created(utc)?|[a-z]+ed(at|on)|epoch|seconds|(date|time|timestamp|ts)(utc|s|ms|us|ns)",
        ".*(time|timestamp|(?<!up)(?<!candi)date)(utc|s|ms|us|ns|sec|seconds)?",
    ),
}
FOLLOWER, FOLLOWED = (
    f"({words})(user|node)?(id)?|(user|node|id)(id)?[{number}](id)?"
    for words, number in (
        ("follower|source|src|from", "1a"),
        ("followee|followed|following|follows|friend|target|dst|dest|to", "2b"),
    )
)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def shown(header: Sequence[str]) -> str:
    """A header, short enough for a message."""
    return ", ".join(repr(name[:30]) for name in header[:12]) + ", …" * (len(header) > 12)


def matching(header: Sequence[str], pattern: str) -> list[int]:
    return [place for place, name in enumerate(header) if re.fullmatch(pattern, plain(name))]


def candidates(header: Sequence[str], columns: Columns, strict: bool) -> dict[str, list[int]]:
    """The columns that could play each role. Unless `strict`, an absent name yields to the usual ones."""
    found = {}
    for role, name in columns:
        if name is not None:
            exact = [place for place, cell in enumerate(header) if cell.strip() == name.strip()]
            found[role] = exact or (matching(header, re.escape(plain(name))) if plain(name) else [])
    taken = {place for places in found.values() for place in places}
    for role, patterns in USUAL.items():
        if role not in found or not (found[role] or strict):
            tiers = (
                [place for place in matching(header, pattern) if place not in taken] for pattern in patterns
            )
            found[role] = next(filter(None, tiers), [])
    return found


def event_columns(header: Sequence[str], columns: Columns, strict: bool, name: str) -> dict[str, int]:
    """The place of the cascade, the user and, if there is one, the time."""
    found = candidates(header, columns, strict)
    for role, asked in columns:
        places = found[role]
        if len(places) > 1:
            raise DataError(
                f"{name}: the {role} may be in {' or '.join(repr(header[place]) for place in places)}. "
                f"Choose with data.columns.{role}=NAME, and give each column a name of its own."
            )
        if not places and (role != "time" or (asked and strict)):
            lack = (
                f"no column {asked!r}.{suggestion(asked, header)}"
                if asked
                else f"no {role} column by a usual name."
            )
            raise DataError(
                f"{name} has {lack} Its header is {shown(header)}. Set data.columns.{role}=NAME. "
                "A table needs a header such as cascade,user,time; a file with a cascade on each line needs "
                "data.format."
            )
    chosen = {role: found[role][0] for role in USUAL if found[role]}
    if len(set(chosen.values())) < len(chosen):
        raise DataError(f"{name}: data.columns gives one column two roles. Name a different column for each.")
    return chosen


def edge_columns(header: Sequence[str]) -> list[int] | None:
    """The places of the follower and the followed, if their names tell. `user` is the end not named."""
    user = matching(header, USUAL["user"][0])
    ends = [(matching(header, pattern) or user) for pattern in (FOLLOWER, FOLLOWED)]
    return [*ends[0], *ends[1]] if len(ends[0]) == len(ends[1]) == 1 and ends[0] != ends[1] else None
