"""What Workers produce: saves, Submissions, Approvals, files, and cached test results."""

import time
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from engine.domain.source import Attachment
from engine.domain.work import Approval, ApprovalKind, ApprovalState, Save, Submission, Ticket
from engine.store.database import Reader, Transaction
from engine.store.tables import approvals, base_results, files, saves, submissions


async def replace_interim_save(tx: Transaction, ticket_id: int, save: Save | None, is_interim: bool = False) -> None:
    """With None, the files are again those of the last lasting save."""
    await tx.execute(saves.delete().where(saves.c.ticket_id == ticket_id, saves.c.is_interim))
    if save:
        await tx.insert(saves, ticket_id=ticket_id, is_interim=is_interim, **asdict(save))


async def make_saves_last(tx: Transaction, ticket_id: int) -> None:
    await tx.execute(saves.update().where(saves.c.ticket_id == ticket_id, saves.c.is_interim).values(is_interim=False))


async def save(reader: Reader, ticket_id: int, head: str | None = None, with_interim: bool = True) -> Save | None:
    """The save of that commit, or else the newest."""
    query = sa.select(saves).where(saves.c.ticket_id == ticket_id).order_by(saves.c.id.desc()).limit(1)
    query = query if with_interim else query.where(~saves.c.is_interim)
    return await reader.record(Save, query.where(saves.c.head == head) if head else query)


async def add_submission(tx: Transaction, **values: Any) -> int:
    return int(await tx.insert(submissions, created_at=time.time(), **values))


async def submission(reader: Reader, submission_id: int) -> Submission:
    (found,) = await reader.records(Submission, sa.select(submissions).where(submissions.c.id == submission_id))
    return found


async def submitted_heads(reader: Reader, ticket_id: int) -> list[str]:
    """The newest first."""
    query = sa.select(submissions.c.head).where(submissions.c.ticket_id == ticket_id)
    return await reader.values(query.order_by(submissions.c.id.desc()))


async def add_approval(tx: Transaction, **values: Any) -> int:
    return int(await tx.insert(approvals, state=ApprovalState.OPEN, **values))


async def approval(reader: Reader, approval_id: int) -> Approval | None:
    return await reader.record(Approval, sa.select(approvals).where(approvals.c.id == approval_id))


async def approval_of(reader: Reader, submission_id: int) -> Approval | None:
    return await reader.record(Approval, sa.select(approvals).where(approvals.c.submission_id == submission_id))


async def open_approvals(reader: Reader, ticket_id: int | None) -> list[Approval]:
    query = sa.select(approvals).where(approvals.c.ticket_id == ticket_id, approvals.c.state == ApprovalState.OPEN)
    return await reader.records(Approval, query)


async def approvals_of(reader: Reader, ticket_id: int, kind: ApprovalKind) -> list[Approval]:
    query = sa.select(approvals).where(approvals.c.ticket_id == ticket_id, approvals.c.kind == kind)
    return await reader.records(Approval, query)


async def close_approval(tx: Transaction, approval_id: int, state: ApprovalState, by: str | None) -> None:
    await tx.execute(approvals.update().where(approvals.c.id == approval_id).values(state=state, decided_by=by))


async def add_file(tx: Transaction, file: Attachment) -> int:
    return int(await tx.insert(files, name=file.filename, content=file.content, created_at=time.time()))


async def file(reader: Reader, file_id: int) -> Attachment:
    query = sa.select(files.c.name.label("filename"), files.c.content).where(files.c.id == file_id)
    (found,) = await reader.records(Attachment, query)
    return found


async def cached_base_results(reader: Reader, key: str) -> dict[str, str] | None:
    found: dict[str, str] | None = await reader.value(
        sa.select(base_results.c.results).where(base_results.c.key == key)
    )
    return found


async def cache_base_results(tx: Transaction, key: str, results: dict[str, str]) -> None:
    row = tx.upsert(base_results).values(key=key, results=results)
    await tx.execute(row.on_conflict_do_update(index_elements=["key"], set_={"results": results}))


async def newest_plan(reader: Reader, ticket_id: int) -> Approval | None:
    query = sa.select(approvals).where(approvals.c.ticket_id == ticket_id, approvals.c.kind == ApprovalKind.PLAN)
    return await reader.record(Approval, query.order_by(approvals.c.id.desc()).limit(1))


async def submissions_of(reader: Reader, ticket_id: int) -> list[Submission]:
    query = sa.select(submissions).where(submissions.c.ticket_id == ticket_id)
    return await reader.records(Submission, query.order_by(submissions.c.id))


async def passings_of(reader: Reader, trigger_id: int) -> list[Approval]:
    query = sa.select(approvals).where(approvals.c.kind == ApprovalKind.PASS)
    return await reader.records(Approval, query.where(approvals.c.action["trigger"].as_integer() == trigger_id))


async def set_action(tx: Transaction, approval_id: int, action: dict[str, Any]) -> None:
    await tx.execute(approvals.update().where(approvals.c.id == approval_id).values(action=action))


async def published(reader: Reader, ticket: Ticket) -> Submission | None:
    """What its pull request says. After a person's push the branch is ahead of every Submission."""
    made = await submissions_of(reader, ticket.id) if ticket.pull_number else []
    return next((found for found in reversed(made) if found.head == ticket.tip), made[0] if made else None)
