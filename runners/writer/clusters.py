"""Numbers in place of the names of clusters.

A plan is public for ever, and people name a cluster by its passage's whole text. Figures need only
to know which items belong together, so the record keeps nothing of a name.
"""

from collections.abc import Hashable


def is_blank(name: object) -> bool:
    """Whether a cluster's name is missing. pandas has NaN for that, which differs from itself."""
    return name is None or name != name or not str(name).strip()


class ClusterNumbers:
    """Numbers clusters from 1, in the order in which they are met."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, str] = {}

    def of(self, name: Hashable) -> str | None:
        """A cluster's number, or None for a blank, whose item is a cluster by itself."""
        if is_blank(name):
            return None
        return self._numbers.setdefault(name, str(len(self._numbers) + 1))
