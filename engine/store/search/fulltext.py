"""All that differs between FTS5 and PostgreSQL's full-text search: storing tokens, and listing who has them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import sqlalchemy as sa

from engine.store.database import Reader, Transaction
from engine.store.search.tables import documents
from engine.store.search.tokens import periods_over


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


Posting = tuple[int, int]
"""A document's id, and its Thread's."""


class Span(NamedTuple):
    since: float
    until: float


class FullText(Protocol):
    pairs: str
    """A table of `key` and `value`, from the JSON object in the parameter `pairs`."""

    async def add(self, tx: Transaction, new: Sequence[Document]) -> None: ...

    async def remove(self, tx: Transaction, old: Sequence[Document]) -> None: ...

    async def look_up(
        self, reader: Reader, lookups: Sequence[Lookup], span: Span, is_narrowed: bool
    ) -> list[list[Posting]]:
        """`is_narrowed` is false if `span` holds every document."""


def _expression(lookup: Lookup, periods: Sequence[str], both: str, either: str) -> str:
    words = either.join(f"({both.join(tokens)})" for tokens in lookup.alternatives)
    return f"({words}){both}({either.join(periods)})" if periods else words


async def _delete(tx: Transaction, old: Sequence[Document]) -> None:
    await tx.execute(documents.delete().where(documents.c.id.in_([document.id for document in old])))


class _Fts5:
    """The table keeps no content, so a deletion must name the tokens again."""

    pairs = "json_each(:pairs)"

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

    async def look_up(
        self, reader: Reader, lookups: Sequence[Lookup], span: Span, is_narrowed: bool
    ) -> list[list[Posting]]:
        periods = periods_over(*span) if is_narrowed else []
        values: list[object] = [*span]
        for lookup in lookups:
            values += (
                _expression(lookup, periods if lookup.expected > lookup.limit else [], " AND ", " OR "),
                lookup.limit,
            )
        found = await reader.connection.exec_driver_sql(self._statement(len(lookups)), tuple(values))
        return [json.loads(f"[{postings or ''}]") for postings in found.one()]

    @staticmethod
    @cache
    def _statement(lookups: int) -> str:
        return "SELECT " + ", ".join(
            f"""(SELECT group_concat('[' || id || ',' || thread_id || ']') FROM (
                SELECT id, thread_id FROM search_tokens CROSS JOIN search_documents ON id = search_tokens.rowid
                WHERE search_tokens MATCH ?{2 * place + 3} AND at BETWEEN ?1 AND ?2
                ORDER BY search_tokens.rowid DESC LIMIT ?{2 * place + 4}))"""
            for place in range(lookups)
        )


class _Gin:
    """GIN cannot list the newest first, so a lookup with many matches is tried on ever longer recent periods."""

    pairs = "json_each_text(CAST(CAST(:pairs AS text) AS json))"

    _WIDENING = 8
    _MAX_ROWS = 2000
    """Read for one lookup, if there are far more than expected. Which are left out is then not defined."""

    _ADD = sa.text(
        """INSERT INTO search_documents
        SELECT id, thread_id, at, size, audience, terms, array_to_tsvector(string_to_array(tokens, ' '))
        FROM unnest(CAST(:id AS bigint[]), CAST(:thread_id AS int[]), CAST(:at AS float8[]), CAST(:size AS int[]),
            CAST(:audience AS text[]), CAST(:terms AS text[]), CAST(:tokens AS text[]))
            AS new (id, thread_id, at, size, audience, terms, tokens)"""
    )
    # OFFSET 0 keeps the planner from walking the index of times instead.
    _LOOK_UP = sa.text(
        f"""SELECT ids, threads
        FROM unnest(CAST(:expressions AS text[]), CAST(:starts AS float8[]), CAST(:limits AS int[]))
            WITH ORDINALITY AS lookup (expression, since, most, place),
        LATERAL (SELECT array_agg(id) AS ids, array_agg(thread_id) AS threads FROM (
            SELECT id, thread_id FROM (
                SELECT * FROM (
                    SELECT id, thread_id, at FROM search_documents
                    WHERE search_tokens @@ CAST(expression AS tsquery) OFFSET 0
                ) AS matching WHERE at BETWEEN since AND :until LIMIT {_MAX_ROWS}
            ) AS recent ORDER BY at DESC, id DESC LIMIT most
        ) AS newest) AS found ORDER BY place"""
    )

    async def add(self, tx: Transaction, new: Sequence[Document]) -> None:
        await tx.connection.execute(self._ADD, dict(zip(Document._fields, zip(*new, strict=True), strict=True)))

    async def remove(self, tx: Transaction, old: Sequence[Document]) -> None:
        await _delete(tx, old)

    async def look_up(
        self, reader: Reader, lookups: Sequence[Lookup], span: Span, is_narrowed: bool
    ) -> list[list[Posting]]:
        # The planner overrates these lookups, and would compile them for longer than they run.
        await reader.connection.exec_driver_sql("SET jit = off")
        found: list[list[Posting]] = [[] for _ in lookups]
        shares = {place: 1.5 * lookup.limit / max(lookup.expected, 1) for place, lookup in enumerate(lookups)}
        while shares:
            starts = [
                span.until - share * (span.until - span.since) if share < 1 else span.since for share in shares.values()
            ]
            expressions = []
            for (place, share), start in zip(shares.items(), starts, strict=True):
                periods = periods_over(start, span.until) if share < 1 else []
                expressions.append(_expression(lookups[place], periods, " & ", " | "))
            limits = [lookups[place].limit for place in shares]
            values = {"expressions": expressions, "starts": starts, "limits": limits, "until": span.until}
            for place, (ids, threads) in zip(
                shares, await reader.connection.execute(self._LOOK_UP, values), strict=True
            ):
                found[place] = list(zip(ids or (), threads or (), strict=True))
            shares = {
                place: share * self._WIDENING
                for place, share in shares.items()
                if share < 1 and len(found[place]) < lookups[place].limit
            }
        return found


_BY_DIALECT: dict[str, FullText] = {"sqlite": _Fts5(), "postgresql": _Gin()}


def of(reader: Reader) -> FullText:
    return _BY_DIALECT[reader.connection.dialect.name]
