"""The clusters of a source's items, as they are recorded."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.text import quote
from evalledger.runners.intake.source import SourceEpisode, SourceRun
from evalledger.runners.writer.clusters import ClusterNumbers, is_blank


def cluster_name(value: Any) -> str | None:
    """Hash a log's value, which may be a whole passage, to a name that is never recorded."""
    if is_blank(value):
        return None
    return hashlib.sha256(str(value).encode(errors="surrogatepass")).hexdigest()


def with_numbered_clusters(run: SourceRun, cluster_of: Callable[[str], str | None]) -> SourceRun:
    """Number a run's clusters. `cluster_of` takes an item, so its repeats share a cluster."""

    def episodes() -> Iterator[SourceEpisode]:
        numbers = ClusterNumbers()
        for episode in run.episodes():
            yield episode._replace(cluster=numbers.of(cluster_of(episode.item)))

    return replace(run, episodes=episodes)


class LogClusters:
    """What the episodes of one run say about their items' clusters."""

    def __init__(self, where: str) -> None:
        self._where = where
        self.by_item: dict[str, str] = {}

    def add(self, item: str, cluster: str | None) -> None:
        """Keep an item's cluster, refusing one that differs from an earlier repeat's."""
        if cluster and self.by_item.setdefault(item, cluster) != cluster:
            raise BadInput(
                f"{self._where}: the repeats of item {quote(item)} are in different clusters. "
                "An item has one. Name another key with --column cluster=KEY, or none with "
                "`--column cluster=`."
            )
