"""Which column is which, by the usual names. Letter case, spaces and punctuation do not count."""

import re
from collections.abc import Sequence

from dmhant.data.settings import Columns

HOUSEKEEPING = "retrieved|updated|edited|modified|deleted|scraped|crawled|fetched|collected|approved|banned"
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
        f"t|ts|date|when|created(utc)?|(?!{HOUSEKEEPING})[a-z]+ed(at|on)|epoch|seconds"
        "|(date|time|timestamp|ts)(utc|s|ms|us|ns)",
        ".*(time|timestamp|(?<!up)(?<!candi)date)(utc|s|ms|us|ns|sec|seconds)?",
        "timestamp.*|[a-z]+ed(at|on)",
    ),
}
TEXT_COLUMNS = (
    "(full|item|post|self|root|tweet)?(text|title|body|content|headline|description|summary|caption)"
)
TAG_COLUMNS = "(hash)?tags?|topics?|categor(y|ies)|keywords?|labels?|genres?"
FOLLOWER, FOLLOWED = (
    f"({words})(user|node)?(id)?|(user|node|id)(id)?[{number}](id)?"
    for words, number in (
        ("follower|source|src|from", "1a"),
        ("followee|followed|following|follows|friend|target|dst|dest|to", "2b"),
    )
)


def plain(name: str) -> str:
    """A name without its punctuation, or the type that RecBole's files add to it."""
    return re.sub(r":(token|float)$|[\W_]", "", name.casefold())


def shown(cells: Sequence[str | None]) -> str:
    """A header or a row, short enough for a message."""
    return ", ".join(repr((cell or "")[:30]) for cell in cells[:12]) + ", …" * (len(cells) > 12)


def matching(header: Sequence[str], pattern: str) -> list[int]:
    return [place for place, name in enumerate(header) if re.fullmatch(pattern, plain(name))]


def named(header: Sequence[str], name: str | None) -> list[int]:
    if name is None:
        return []
    exact = [place for place, cell in enumerate(header) if cell.strip() == name.strip()]
    return exact or (matching(header, re.escape(plain(name))) if plain(name) else [])


def candidates(header: Sequence[str], columns: Columns, strict: bool) -> dict[str, list[int]]:
    """The columns that could play each role. Unless `strict`, an absent name yields to the usual ones."""
    found = {role: named(header, name) for role, name in columns if name is not None}
    taken = {place for places in found.values() for place in places}
    for role, patterns in USUAL.items():
        if role not in found or not (found[role] or strict):
            tiers = (
                [place for place in matching(header, pattern) if place not in taken] for pattern in patterns
            )
            places = next(filter(None, tiers), [])
            found[role] = [
                place for place in places if "." not in header[place]
            ] or places  # Not a nested one
    if found.get("text") == [] and not strict:
        taken = {place for places in found.values() for place in places}
        found["text"] = [place for place in matching(header, TEXT_COLUMNS) if place not in taken][:1]
    return found


def edge_columns(header: Sequence[str]) -> list[int] | None:
    """The places of the follower and the followed, if their names tell. `user` is the end not named."""
    user = matching(header, USUAL["user"][0])
    ends = [(matching(header, pattern) or user) for pattern in (FOLLOWER, FOLLOWED)]
    return [*ends[0], *ends[1]] if len(ends[0]) == len(ends[1]) == 1 and ends[0] != ends[1] else None
