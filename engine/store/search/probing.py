"""Candidates for a query, from a bounded number of lookups whatever the size of the store.

A rare term is listed in full. Common ones are listed in the combinations that are rare.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import sqlalchemy as sa

from engine.domain.audience import Audience
from engine.domain.search import Kind, Query
from engine.domain.terms import FILLER_WEIGHT, Wanted
from engine.store.database import Reader
from engine.store.search import counts, fulltext, tokens
from engine.store.search.fulltext import Lookup, Span
from engine.store.search.tables import documents

_RARE_ROWS = 1000
"""The terms that are listed in full have about so many documents of one kind between them."""
_NEWEST = 60
"""Listed for a common term, and beyond what is expected of a combination."""
_FEW = 30
"""Every document of a term as rare as this is likely to be read closely."""
_COMMON_TERMS = 3
_COMBINED_TERMS = 7
_COMBINATIONS = 20
_RARE_COMBINATION = 150
_COMBINED_ROWS = 1200
_COMBINING_WORK = 80_000
"""Documents that the combinations of one kind may pass over."""
_ALL_TERMS = 10

_WHOLE_SPAN = sa.select(*(sa.select(end(documents.c.at)).scalar_subquery() for end in (sa.func.min, sa.func.max)))


@dataclass(slots=True)
class Candidates:
    worth: dict[str, float] = field(default_factory=dict)
    """Of each term: more for a rare one."""
    terms: dict[int, frozenset[str]] = field(default_factory=dict)
    """By document, those that it is known to have. It may have more."""
    threads: dict[int, int] = field(default_factory=dict)
    """By document; 0 unless it is a message."""


@dataclass(frozen=True, slots=True)
class _Shelves:
    """Those of one kind that the viewer reads."""

    tokens: dict[str, list[str]]
    """By term, its token on each shelf."""
    having: dict[str, float]
    """By term, about how many documents have it."""
    size: float

    def expected(self, terms: Collection[str]) -> float:
        """If terms were independent."""
        return self.size * math.prod(self.having[term] / self.size for term in terms)

    def lookup(self, terms: Collection[str], limit: int) -> Lookup:
        alternatives = [list(each) for each in zip(*(self.tokens[term] for term in sorted(terms)), strict=True)]
        return Lookup(alternatives, limit, self.expected(terms))


async def candidates(reader: Reader, viewer: Audience, query: Query, wanted: Wanted) -> Candidates:
    earliest, latest = (await reader.connection.execute(_WHOLE_SPAN)).one()
    if earliest is None:
        return Candidates()
    since, until = earliest if query.since is None else query.since, latest if query.until is None else query.until
    span = Span(max(earliest, since), min(latest, until), is_narrowed=since > earliest or until < latest)
    if span.since > span.until:
        return Candidates()

    # Messages also count towards Tickets.
    kinds = query.kinds | {Kind.THREAD} if Kind.TICKET in query.kinds else query.kinds
    shelves = await _shelves(reader, viewer, wanted)
    probes = [(kind, terms, limit) for kind in sorted(kinds) for terms, limit in _plan(shelves[kind], wanted).items()]
    lookups = [shelves[kind].lookup(terms, limit) for kind, terms, limit in probes]
    listed = await fulltext.of(reader).look_up(reader, lookups, span)

    found = Candidates()
    for (kind, terms, limit), postings in zip(probes, listed, strict=True):
        found.threads.update(postings)
        for document in postings:
            known = found.terms.get(document)
            found.terms[document] = known | terms if known else terms
        if len(terms) == 1:
            (term,), having = terms, shelves[kind].having
            is_exact = len(postings) < limit and not span.is_narrowed
            having[term] = len(postings) if is_exact else max(having[term], len(postings))
    for trigger_id in query.without:
        found.terms.pop(trigger_id, None)

    having = {term: sum(each.having[term] for each in shelves.values()) for term in wanted.weights}
    size = max(sum(each.size for each in shelves.values()), *having.values())
    for term, weight in wanted.weights.items():
        # A filler is worth no more for being rare.
        found.worth[term] = weight * (math.log(2 + size / (having[term] + 2)) if weight > FILLER_WEIGHT else 0.5)
    return found


async def _shelves(reader: Reader, viewer: Audience, wanted: Wanted) -> dict[Kind, _Shelves]:
    terms = [tokens.EVERY_DOCUMENT, *wanted.weights]
    by_kind: dict[Kind, dict[str, list[str]]] = {}
    for kind in Kind:
        by_shelf = [tokens.tokens(shelf, terms) for shelf in tokens.shelves_read(kind, viewer)]
        by_kind[kind] = {term: each for term, *each in zip(terms, *by_shelf, strict=True)}
    asked = [token for by_term in by_kind.values() for each in by_term.values() for token in each]
    sampled = await counts.of(reader, asked)
    shelves = {}
    for kind, by_term in by_kind.items():
        # What the sample has missed is rare, but need not be absent.
        having = {
            term: counts.SAMPLE * (0.25 + sum(sampled[token] for token in each)) for term, each in by_term.items()
        }
        shelves[kind] = _Shelves(by_term, having, having.pop(tokens.EVERY_DOCUMENT))
    return shelves


def _plan(shelves: _Shelves, wanted: Wanted) -> dict[frozenset[str], int]:
    """Sets of terms to look up, each with its limit."""
    rarest_first = sorted(wanted.weights, key=lambda term: shelves.having[term] / wanted.weights[term])
    telling = [term for term in rarest_first if wanted.weights[term] > FILLER_WEIGHT] or rarest_first
    telling = _distinct(shelves, wanted, telling, alike=0.5)
    plan: dict[frozenset[str], int] = {}
    rows, common = 0.0, []
    for term in telling:
        if rows + shelves.having[term] <= _RARE_ROWS:
            rows += shelves.having[term]
            plan[frozenset([term])] = _NEWEST * 4 + round(1.5 * shelves.having[term])
        else:
            common.append(term)
    combined = [frozenset([term]) for term in common[:_COMMON_TERMS]]
    # All the words; the same with names in their parts, if one is rare as a whole; and each phrase.
    wholes = [term for term in telling if term not in wanted.sequence]
    together: list[Collection[str]] = [
        _distinct(shelves, wanted, telling, alike=0) if len(telling) > 2 else wanted.weights,
        *wanted.phrases,
    ]
    if any(shelves.having[whole] <= _FEW for whole in wholes):
        together.append(wanted.sequence)
    for terms in together:
        combined.append(frozenset([term for term in rarest_first if term in terms][:_ALL_TERMS]))
    frequent = [term for term in telling if shelves.having[term] > _FEW]
    for each in _combinations(shelves, _distinct(shelves, wanted, frequent, alike=0)[:_COMBINED_TERMS], common):
        plan[each] = _NEWEST + round(1.5 * shelves.expected(each))
    return dict.fromkeys(filter(None, combined), _NEWEST) | plan


def _distinct(shelves: _Shelves, wanted: Wanted, terms: Sequence[str], alike: float) -> list[str]:
    """Without those that overlap an earlier one, if that is known to be at least `alike` times as common."""
    kept: list[str] = []
    for term in terms:
        least = max(_FEW, alike * shelves.having[term])
        if not any(shelves.having[other] > least and wanted.overlap(term, other) for other in kept):
            kept.append(term)
    return kept


def _combinations(shelves: _Shelves, terms: Sequence[str], common: Collection[str]) -> Iterator[frozenset[str]]:
    """The smallest sets with a common term that are rare, as far as the budget goes."""
    possible = [frozenset(each) for size in (2, 3, 4) for each in combinations(terms, size)]
    expected = {each: shelves.expected(each) for each in possible if not each.isdisjoint(common)}
    chosen: list[frozenset[str]] = []
    rows = work = 0.0
    for each in sorted(expected, key=lambda each: (len(each), expected[each])):
        more_work = min(shelves.having[term] for term in each)
        fits = expected[each] <= min(_RARE_COMBINATION, _COMBINED_ROWS - rows) and work + more_work <= _COMBINING_WORK
        if fits and len(chosen) < _COMBINATIONS and not any(other < each for other in chosen):
            rows, work = rows + expected[each], work + more_work
            chosen.append(each)
            yield each
