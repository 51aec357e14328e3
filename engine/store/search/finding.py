"""Answers a query: candidates from the index, the best of them read closely, and those added up to hits."""

from collections import defaultdict

from engine.domain import terms
from engine.domain.audience import Audience
from engine.domain.search import Hit, Kind, Query
from engine.store.database import Reader
from engine.store.search import fulltext, probing, ranking, reading
from engine.store.search.ranking import Match, Scorer


async def find(reader: Reader, viewer: Audience, query: Query, limit: int, offset: int = 0) -> list[Hit]:
    """The best first. Pages end after some fifty hits of each kind."""
    wanted = terms.wanted(query.words)
    if not wanted.weights or not query.kinds:
        return []
    async with fulltext.of(reader).searching(reader):
        found = await probing.candidates(reader, viewer, query, wanted)
        readings = await reading.read(reader, viewer, query, found) if found.terms else []

    scorer = Scorer(wanted, found.worth)
    groups: dict[tuple[Kind, int], list[Match]] = defaultdict(list)
    for each in readings:
        known = found.terms.get(each.document, frozenset())
        if match := scorer.match(each.document, each.at, each.size, each.lines, known):
            groups[each.hit].append(match)
    streams = {each.hit for each in readings if each.is_in_stream}
    return ranking.ranked(scorer, groups, streams)[max(offset, 0) :][: max(limit, 0)]
