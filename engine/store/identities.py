"""Links between a person in chat and their account on the Forge, as they have proved them."""

import time

import sqlalchemy as sa

from engine.store.database import Reader, Transaction
from engine.store.tables import identities

_PROVEN = identities.c.code.is_(None)


async def claim(tx: Transaction, person: str, forge_id: str, code: str) -> None:
    await remove(tx, person)
    await tx.insert(identities, person=person, forge_id=forge_id, code=code, created_at=time.time())


async def prove(tx: Transaction, forge_id: str, code: str, since: float) -> bool:
    same_account = identities.c.forge_id == forge_id
    claimed = sa.select(identities.c.person).where(
        same_account, identities.c.code == code, identities.c.created_at > since
    )
    if not (person := await tx.value(claimed)):
        return False
    await tx.execute(identities.delete().where(same_account, identities.c.person != person))
    await tx.execute(identities.update().where(identities.c.person == person).values(code=None))
    return True


async def remove(tx: Transaction, either_id: str) -> None:
    await tx.execute(
        identities.delete().where((identities.c.person == either_id) | (identities.c.forge_id == either_id))
    )


async def proven(reader: Reader) -> dict[str, str]:
    rows = await reader.connection.execute(sa.select(identities.c.person, identities.c.forge_id).where(_PROVEN))
    return {row.person: row.forge_id for row in rows}
