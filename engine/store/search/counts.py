"""How many documents of a sample have each token: enough to tell a common term from a rare one before looking."""

import json
from collections import Counter
from collections.abc import Iterable

import sqlalchemy as sa

from engine.store.database import Reader, Transaction
from engine.store.search import fulltext

SAMPLE = 16
"""One document in so many is counted."""


def is_sampled(document: int) -> bool:
    # Scrambled, since traffic can be periodic.
    return document * 2654435761 % 2**32 < 2**32 // SAMPLE


async def of(reader: Reader, tokens: Iterable[str]) -> Counter[str]:
    pairs = fulltext.of(reader).pairs("tokens")
    query = sa.text(f"SELECT token, documents FROM search_counts WHERE token IN (SELECT key FROM {pairs})")
    rows = await reader.connection.execute(query, {"tokens": fulltext.as_keys(tokens)})
    return Counter(dict(rows.all()))


async def change(tx: Transaction, changes: dict[str, int]) -> None:
    pairs, values = fulltext.of(tx).pairs("changes"), {"changes": json.dumps(changes)}
    adding = f"""INSERT INTO search_counts SELECT key, CAST(value AS integer) FROM {pairs} WHERE TRUE
        ON CONFLICT (token) DO UPDATE SET documents = search_counts.documents + excluded.documents"""
    await tx.connection.execute(sa.text(adding), values)
    if min(changes.values()) < 0:
        clearing = f"DELETE FROM search_counts WHERE token IN (SELECT key FROM {pairs}) AND documents <= 0"
        await tx.connection.execute(sa.text(clearing), values)
