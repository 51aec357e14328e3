"""All that differs between FTS5 and PostgreSQL's full-text search: storing tokens, and listing who has them."""

import json
import math
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Protocol

import sqlalchemy as sa

from engine.store.database import Reader, Transaction
from engine.store.search.tables import documents
from engine.store.search.tokens import periods_over

_SURPLUS = 3
"""PostgreSQL reads at most so many times the matches that a lookup wants."""
_TRIES = 5


class Document(NamedTuple):
    id: int
    thread_id: int
    at: float
    size: int
    audience: str
    terms: str
    tokens: str
    """With spaces between them."""


@dataclass(frozen=True, slots=True)
class Lookup:
    """The newest `limit` documents that have every token of one of the `alternatives`."""

    alternatives: list[list[str]]
    limit: int
    expected: float
    """About how many there are, over all time."""


Postings = dict[int, int]
"""By the id of a document, that of its Thread."""


class Span(NamedTuple):
    since: float
    until: float
    is_narrowed: bool
    """False if it holds every document."""


class FullText(Protocol):
    def pairs(self, parameter: str) -> str:
        """A table of `key` and `value`, from a JSON object. It may be of any size, and the statement stays the same."""

    async def add(self, tx: Transaction, new: Sequence[Document]) -> None: ...

    async def remove(self, tx: Transaction, old: Sequence[Document]) -> None: ...

    def searching(self, reader: Reader) -> AbstractAsyncContextManager[None]:
        """Around all the queries of one search."""

    async def look_up(self, reader: Reader, lookups: Sequence[Lookup], span: Span) -> list[Postings]: ...


def _expression(lookup: Lookup, periods: Sequence[str], both: str, either: str) -> str:
    words = either.join(f"({both.join(tokens)})" for tokens in lookup.alternatives)
    return f"({words}){both}({either.join(periods)})" if periods else words


async def _delete(tx: Transaction, old: Sequence[Document]) -> None:
    await tx.execute(documents.delete().where(documents.c.id.in_([document.id for document in old])))


class _Fts5:
    """The table keeps no content, so a deletion must name the tokens again."""

    def pairs(self, parameter: str) -> str:
        return f"json_each(:{parameter})"

    async def add(self, tx: Transaction, new: Sequence[Document]) -> None:
        execute = tx.connection.exec_driver_sql
        await execute("INSERT INTO search_documents VALUES (?, ?, ?, ?, ?, ?)", [each[:-1] for each in new])
        await execute("INSERT INTO search_tokens (rowid, tokens) VALUES (?, ?)", [(d.id, d.tokens) for d in new])

    async def remove(self, tx: Transaction, old: Sequence[Document]) -> None:
        await tx.connection.exec_driver_sql(
            "INSERT INTO search_tokens (search_tokens, rowid, tokens) VALUES ('delete', ?, ?)",
            [(document.id, document.tokens) for document in old],
        )
        await _delete(tx, old)

    def searching(self, reader: Reader) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def look_up(self, reader: Reader, lookups: Sequence[Lookup], span: Span) -> list[Postings]:
        periods = periods_over(span.since, span.until) if span.is_narrowed else []
        values: list[object] = [span.since, span.until]
        for lookup in lookups:
            is_worth_narrowing = lookup.expected > lookup.limit
            values += _expression(lookup, periods if is_worth_narrowing else [], " AND ", " OR "), lookup.limit
        found = await reader.connection.exec_driver_sql(self._statement(len(lookups)), tuple(values))
        flat = [json.loads(f"[{numbers or ''}]") for numbers in found.one()]
        return [dict(zip(numbers[::2], numbers[1::2], strict=True)) for numbers in flat]

    @staticmethod
    @cache
    def _statement(lookups: int) -> str:
        return "SELECT " + ", ".join(
            f"""(SELECT group_concat(id || ',' || thread_id) FROM (
                SELECT id, thread_id FROM search_tokens CROSS JOIN search_documents ON id = search_tokens.rowid
                WHERE search_tokens MATCH ?{2 * place + 3} AND at BETWEEN ?1 AND ?2
                ORDER BY search_tokens.rowid DESC LIMIT ?{2 * place + 4}))"""
            for place in range(lookups)
        )


@dataclass(slots=True)
class _Window:
    """GIN cannot list the newest first, so this seeks a recent period with enough matches, and few enough to sort."""

    lookup: Lookup
    seconds: float
    too_short: float = 0.0
    too_long: float = math.inf
    found: Postings = field(default_factory=dict)

    def adjust(self, matches: int, spread: float, whole: float) -> bool:
        """Whether another try could do better. `spread` is the time between the first match read and the last."""
        if matches >= _SURPLUS * self.lookup.limit:
            self.too_long, guess = min(self.seconds, whole), spread / 2
        elif matches < self.lookup.limit and self.seconds < whole:
            self.too_short, guess = self.seconds, self.seconds * 1.5 * self.lookup.limit / (matches + 0.5)
        else:
            return False
        self.seconds = guess if self.too_short < guess < self.too_long else (self.too_short + self.too_long) / 2
        return True


class _Gin:
    # Each query of a search reads a few rows by their keys. With poor statistics the planner would scan tables, and
    # with good ones it would compile the lookups for longer than they run.
    _PLANS = "jit", "enable_seqscan", "enable_hashjoin", "enable_mergejoin"
    _FORBID = "SELECT " + ", ".join(f"set_config('{name}', 'off', FALSE)" for name in _PLANS)
    _ALLOW = "SELECT " + ", ".join(f"set_config('{name}', NULL, FALSE)" for name in _PLANS)
    _ADD = sa.text(
        """INSERT INTO search_documents
        SELECT id, thread_id, at, size, audience, terms, array_to_tsvector(string_to_array(tokens, ' '))
        FROM unnest(CAST(:id AS bigint[]), CAST(:thread_id AS int[]), CAST(:at AS float8[]), CAST(:size AS int[]),
            CAST(:audience AS text[]), CAST(:terms AS text[]), CAST(:tokens AS text[]))
            AS new (id, thread_id, at, size, audience, terms, tokens)"""
    )
    # OFFSET 0 keeps the planner from walking the index of times instead.
    _LOOK_UP = sa.text(
        f"""SELECT matches, spread, ids[1 : most], threads[1 : most]
        FROM unnest(CAST(:expressions AS text[]), CAST(:starts AS float8[]), CAST(:limits AS int[]))
            WITH ORDINALITY AS lookup (expression, since, most, place),
        LATERAL (SELECT count(*) AS matches, max(at) - min(at) AS spread,
            array_agg(id) AS ids, array_agg(thread_id) AS threads FROM (
            SELECT * FROM (
                SELECT * FROM (
                    SELECT id, thread_id, at FROM search_documents
                    WHERE search_tokens @@ CAST(expression AS tsquery) OFFSET 0
                ) AS matching WHERE at BETWEEN since AND :until LIMIT {_SURPLUS} * most
            ) AS recent ORDER BY at DESC, id DESC
        ) AS newest) AS found ORDER BY place"""
    )

    def pairs(self, parameter: str) -> str:
        return f"json_each_text(CAST(CAST(:{parameter} AS text) AS json))"

    async def add(self, tx: Transaction, new: Sequence[Document]) -> None:
        await tx.connection.execute(self._ADD, dict(zip(Document._fields, zip(*new, strict=True), strict=True)))

    async def remove(self, tx: Transaction, old: Sequence[Document]) -> None:
        await _delete(tx, old)

    @asynccontextmanager
    async def searching(self, reader: Reader) -> AsyncIterator[None]:
        try:
            await reader.connection.exec_driver_sql(self._FORBID)
            yield
            await reader.connection.exec_driver_sql(self._ALLOW)
        except BaseException:
            # So that it does not go back to the pool like this.
            await reader.connection.invalidate()
            raise

    async def look_up(self, reader: Reader, lookups: Sequence[Lookup], span: Span) -> list[Postings]:
        whole = span.until - span.since
        windows = [_Window(lookup, 1.6 * lookup.limit / lookup.expected * whole) for lookup in lookups]
        unsettled = windows
        for tries_left in reversed(range(_TRIES)):
            for window in unsettled:
                if not tries_left and window.too_long == math.inf:
                    window.seconds = whole
            if unsettled:
                unsettled = await self._try(reader, unsettled, span)
        return [window.found for window in windows]

    async def _try(self, reader: Reader, windows: list[_Window], span: Span) -> list[_Window]:
        whole, unsettled = span.until - span.since, []
        starts = [span.until - window.seconds if window.seconds < whole else span.since for window in windows]
        expressions = []
        for window, start in zip(windows, starts, strict=True):
            periods = periods_over(start, span.until) if span.is_narrowed or start > span.since else []
            expressions.append(_expression(window.lookup, periods, " & ", " | "))
        limits = [window.lookup.limit for window in windows]
        values = {"expressions": expressions, "starts": starts, "limits": limits, "until": span.until}
        rows = await reader.connection.execute(self._LOOK_UP, values)
        for window, (matches, spread, ids, threads) in zip(windows, rows, strict=True):
            window.found.update(zip(ids or (), threads or (), strict=True))
            if window.adjust(matches, spread, whole):
                unsettled.append(window)
        return unsettled


_BY_DIALECT: dict[str, FullText] = {"sqlite": _Fts5(), "postgresql": _Gin()}


def as_keys(keys: Iterable[object]) -> str:
    """For `FullText.pairs`."""
    return json.dumps(dict.fromkeys(keys, 0))


def of(reader: Reader) -> FullText:
    return _BY_DIALECT[reader.connection.dialect.name]
