"""The page that searches the transcripts."""

import re
from collections.abc import Iterator
from functools import cache, partial

from evalledger.cli.viewer.evidence import episode_url, list_address
from evalledger.cli.viewer.listing import Listing, by_episode
from evalledger.cli.viewer.lists import Field, filter_fields, scanned
from evalledger.cli.viewer.request import SELECTION, Page, PageRequest
from evalledger.cli.viewer.subsets import FILTERS
from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.streams import episode_stream
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.transcripts import SharedText, messages
from evalledger.projections.tables.columns import Row, about, placed

MAX_QUERY = 500
_AROUND = 120


def search(request: PageRequest) -> Page:
    """The page that searches the transcripts."""
    listing, found = search_listing(request), None
    if listing.rows_of and request.params.get("q", "").strip():
        found = scanned(listing, listing.rows_of)
    link = partial(episode_url, request, list=list_address(request))
    values = {
        "found": found,
        "progress": found and found["progress"],
        "hits": [(row, link(row)) for row in found["rows"]] if found else [],
        "fields": {"q": Field("Text")} | filter_fields(request, ["domain", "status"]),
    }
    return Page("search", "Search", values)


def search_listing(request: PageRequest) -> Listing:
    """Makes the list of the turns that contain the request's text."""
    request.accept(*SELECTION, *FILTERS, "q", "from")
    text, snapshot = request.params.get("q", "").strip(), request.snapshot
    if len(text) > MAX_QUERY:
        raise BadInput(f"Search for at most {MAX_QUERY} characters.")
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    runs = {run.id: run for run in request.query.runs}
    sources = cache(lambda id: SharedText(snapshot, runs[id]))

    def hits(context: ScoringContext, episode: Episode) -> Iterator[Row | None]:
        stream = snapshot.stream(episode_stream(context.run.id, episode.number))
        for message in messages(stream, episode.plan, sources(context.run.id)):
            if message.text is None:
                yield None
            elif hit := pattern.search(message.text):
                where = {"role": message.call.judge or message.role, "at": message.place}
                yield about(context) | placed(episode.plan) | where | _excerpt(hit)

    return by_episode(request, "Search", hits)


def _excerpt(hit: re.Match[str]) -> Row:
    text, start, end = hit.string, max(hit.start() - _AROUND, 0), hit.end() + _AROUND
    return {
        "before": ("…" if start else "") + text[start : hit.start()],
        "match": hit[0],
        "after": text[hit.end() : end] + ("…" if end < len(text) else ""),
    }
