"""What the database indexes: each term, hashed with the shelf on which its document stands.

A shelf is one kind of document in one Audience. A viewer looks only on the shelves that it reads, so what it may not
read costs it no time and has no say in its ranking. A token is no word, and is never syntax.
"""

from collections.abc import Iterable
from hashlib import blake2b

from engine.domain.audience import PUBLIC, TEAM, Audience, Circle
from engine.domain.search import Kind

EVERY_DOCUMENT = "*"
"""Counted like a term, which gives the size of a shelf."""

_KINDS = (Kind.THREAD, Kind.TICKET, Kind.MEMORY)
_ID_BITS = 40
_PERIODS = [days * 86400 for days in (1, 6, 36, 216)]
_MAX_PERIODS = 8


def document_id(kind: Kind, row_id: int) -> int:
    """A message's document has the kind THREAD, and the id of its Trigger."""
    return _KINDS.index(kind) << _ID_BITS | row_id


def row_of(document: int) -> tuple[Kind, int]:
    kind, row_id = divmod(document, 1 << _ID_BITS)
    return _KINDS[kind], row_id


def shelves_of(kind: Kind, audience: Audience) -> set[str]:
    """The team reads any number of repositories and shared channels, so their documents also stand on its shelf."""
    is_also_the_teams = audience != PUBLIC and TEAM.reads(audience)
    return {f"{kind} {each}" for each in ([audience, TEAM] if is_also_the_teams else [audience])}


def shelves_read(kind: Kind, viewer: Audience) -> list[str]:
    """No document stands on two of these."""
    if viewer.reads(TEAM):
        audiences = [PUBLIC, TEAM, viewer]
    else:
        audiences = [PUBLIC, viewer, *(Audience(Circle.REPOSITORY, repo) for repo in viewer.granted)]
    return sorted({f"{kind} {audience}" for audience in audiences})


def tokens(shelf: str, terms: Iterable[str]) -> list[str]:
    return [blake2b(f"{shelf} {term}".encode(), digest_size=5).hexdigest() for term in terms]


def periods_of(at: float) -> list[str]:
    """Tokens for the day, and for ever longer periods, in which a document lies."""
    return [_period(length, at // length) for length in _PERIODS]


def periods_over(since: float, until: float) -> list[str]:
    """A few that cover the span between them, or none if it is too long to be worth saying."""
    for length in _PERIODS:
        if (until - since) / length < _MAX_PERIODS - 1:
            return [_period(length, number) for number in range(int(since // length), int(until // length) + 1)]
    return []


def _period(length: int, number: float) -> str:
    return f"p{length // 86400}n{abs(int(number))}"
