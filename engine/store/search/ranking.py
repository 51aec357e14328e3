"""How well a document answers a query, and how documents add up to hits."""

import math
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import NamedTuple

from engine.domain.search import Hit, Kind
from engine.domain.terms import FILLER_WEIGHT, Wanted
from engine.store.search.tokens import row_of

_NEIGHBOURS = 0.25
"""The gain of two terms that stand together as they do in the query."""
_IN_TITLE = 0.25
_WHOLE_QUERY = 2.0
_WHOLE_QUERY_PARTS = 3
_USUAL_SIZE = {Kind.THREAD: 400, Kind.TICKET: 2000, Kind.MEMORY: 400}
_ELSEWHERE = 0.7
"""What a term is worth that a hit has, but not in its best document."""
_ONE_MATTER_SECONDS = 3600
_KIND = {Kind.THREAD: 1.0, Kind.TICKET: 1.2, Kind.MEMORY: 1.2}
_NEXT_OF_KIND = 0.9
"""Each further hit of a kind counts less, so that no amount of chatter buries the best Ticket."""
_MESSAGES_NAMED = 5


class Match(NamedTuple):
    """In the order of their fields, the greater is the better."""

    phrases: int
    """How many of the quoted ones it has."""
    score: float
    at: float
    document: int
    terms: frozenset[str]
    focus: float
    """Less than 1 for a long text, which has many terms by chance."""


def _spaced(terms: Collection[str]) -> str:
    return f" {' '.join(terms)} "


class Scorer:
    def __init__(self, wanted: Wanted, worth: Mapping[str, float]) -> None:
        self._worth = worth
        self._spaced = [(term, _spaced([term])) for term in worth]
        self._telling = {term for term, weight in wanted.weights.items() if weight > FILLER_WEIGHT} or set(worth)
        self._phrases = [_spaced(phrase) for phrase in wanted.phrases]
        self._whole = _spaced(wanted.sequence) if len(wanted.sequence) >= _WHOLE_QUERY_PARTS else None
        self._neighbours = {
            _spaced(pair): frozenset(pair) for pair in pairwise(wanted.sequence) if all(term in worth for term in pair)
        }

    def worth(self, terms: Collection[str]) -> float:
        return math.fsum(map(self._worth.__getitem__, terms))

    def match(self, document: int, at: float, size: int, lines: str | None, known: frozenset[str]) -> Match | None:
        """Without its `lines`, a document is judged by the terms that it is `known` to have."""
        terms = known if lines is None else frozenset(term for term, spaced in self._spaced if spaced in lines)
        lines = lines or ""
        phrases = sum(phrase in lines for phrase in self._phrases)
        if not phrases and self._telling.isdisjoint(terms):
            return None
        kind, _ = row_of(document)
        score = self.worth(terms)
        if len(terms) > 1:
            together = [pair for spaced, pair in self._neighbours.items() if pair <= terms and spaced in lines]
            score += _NEIGHBOURS * self.worth(frozenset().union(*together))
        if kind is Kind.TICKET:
            title = lines.partition("\n")[0]
            score += _IN_TITLE * self.worth([term for term, spaced in self._spaced if spaced in title])
        focus = min(1.0, _USUAL_SIZE[kind] / size) ** 0.1
        if self._whole and self._whole in lines:
            return Match(phrases, score * _WHOLE_QUERY, at, document, terms, focus)
        return Match(phrases, score * focus, at, document, terms, focus)

    def added_up(self, best: Match, others: Collection[Match]) -> Match:
        """A term counts once, however often it is said."""
        score, seen = best.score, best.terms
        for other in others:
            if new := other.terms - seen:
                score, seen = score + _ELSEWHERE * other.focus * self.worth(new), seen | new
        return best._replace(score=score)


def ranked(
    scorer: Scorer, groups: Mapping[tuple[Kind, int], list[Match]], streams: Collection[tuple[Kind, int]]
) -> list[Hit]:
    by_kind: dict[Kind, list[tuple[Match, Hit]]] = {kind: [] for kind in Kind}
    for (kind, row_id), group in groups.items():
        group.sort(reverse=True)
        best, *others = group
        if (kind, row_id) in streams:
            others = [other for other in others if abs(other.at - best.at) <= _ONE_MATTER_SECONDS]
        messages = [match.document for match in group if row_of(match.document)[0] is Kind.THREAD]
        by_kind[kind].append((scorer.added_up(best, others), Hit(kind, row_id, tuple(messages[:_MESSAGES_NAMED]))))
    merged = [
        (match._replace(score=match.score * _KIND[kind] * _NEXT_OF_KIND**place), hit)
        for kind, hits in by_kind.items()
        for place, (match, hit) in enumerate(sorted(hits, reverse=True))
    ]
    return [hit for _, hit in sorted(merged, reverse=True)]
