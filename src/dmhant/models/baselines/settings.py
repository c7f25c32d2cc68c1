"""Settings and table rows of the comparison methods."""

from dmhant.models.settings import Entry

BASELINES: dict[str, Entry] = {}
