"""The clusters of a source's items, as they are recorded."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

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
