"""Numbers in place of the names of clusters.

A plan is public for ever, and people name a cluster by its passage's whole text. Figures need only
to know which items belong together, so the record keeps nothing of a name.
"""

from collections.abc import Hashable


class ClusterNumbers:
    """Counts from 1, in the order in which the clusters are met."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, str] = {}

    def of(self, name: Hashable) -> str | None:
        """None for a blank, whose item is a cluster by itself."""
        # pandas has NaN for a blank, and NaN differs from itself.
        if name is None or name != name or not str(name).strip():
            return None
        return self._numbers.setdefault(name, str(len(self._numbers) + 1))
