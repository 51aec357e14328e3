"""A seeded year of a team's traffic, written straight into a migrated store, and questions to ask of it."""

import itertools
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from bench.chatter import Chatter, Matter
from engine.domain.agents import worker_of
from engine.domain.audience import PUBLIC, TEAM, Audience, Circle
from engine.domain.work import Stage
from engine.store import tables
from engine.store.database import Database, Transaction

DAY = 86400
SORTS = ("rare", "common", "vague", "error", "cjk")
FIRST_PULL = 1000
PRIVATE, SHARED, DIRECT = (
    Audience(Circle.PRIVATE, "C201"),
    Audience(Circle.SHARED, "C301"),
    Audience(Circle.PRIVATE, "D1"),
)
VIEWERS = {"team": TEAM, "private": PRIVATE, "shared": SHARED, "public": PUBLIC}


class Channel(NamedTuple):
    id: str
    name: str
    audience: Audience


# Each with its share of the Threads.
_CHANNELS = {
    Channel("C101", "#engineering", TEAM): 35,
    Channel("C102", "#support", TEAM): 20,
    Channel("C103", "#incidents", TEAM): 15,
    Channel("C201", "#leads", PRIVATE): 5,
    Channel("C202", "#security", Audience(Circle.PRIVATE, "C202")): 5,
    Channel("C301", "#partners", SHARED): 3,
    Channel("D1", "a direct message", DIRECT): 2,
}
_REPOS = {"acme/shop": 6, "acme/api": 3, "acme/docs": 1}
_PUBLIC_REPO = "acme/docs"
_SENDERS = [(f"U{101 + place}", role) for place, role in enumerate(("support", "backend", "frontend", "ops", "design"))]
_REVIEWER, _FORGE = ("github:101", "reviewer"), ("github", "GitHub")
_ISSUES, _FAILED_CHECKS = 0.1, 0.02
_TICKET_MESSAGES = 3
_SPARE_ID = 20
"""Every so manyth Ticket id stays free, so that one planted later can have an id that fits its age."""
_BATCH = 20_000
# In the order of their foreign keys.
_TABLES = "threads triggers tickets decisions agents mandates subscriptions saves submissions".split()  # noqa: SIM905


class _Thread(NamedTuple):
    id: int
    key: str
    channel: Channel


def _repository(repo: str) -> Channel:
    return Channel(repo, repo, PUBLIC if repo == _PUBLIC_REPO else Audience(Circle.REPOSITORY, repo))


def _defaults(table: str) -> dict[str, Any]:
    columns = tables.metadata.tables[table].c
    return {column.name: column.default.arg for column in columns if isinstance(column.default, sa.ColumnDefault)}


class _Writer:
    """Collects rows, with ids of its own, and inserts them past SQLAlchemy's work on each."""

    def __init__(self, tx: Transaction, chatter: Chatter, policy: int, last: dict[str, int]) -> None:
        self._tx, self._chatter, self._policy, self.last = tx, chatter, policy, last
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)

    @classmethod
    async def start(cls, tx: Transaction, chatter: Chatter) -> "_Writer":
        policy = await tx.value(sa.select(sa.func.max(tables.policies.c.id)))
        content = {"people": "members"}
        policy = policy or await tx.insert(tables.policies, content=content, base=content, created_at=time.time())
        numbered = tables.threads, tables.triggers, tables.tickets
        last = {table.name: await tx.value(sa.select(sa.func.max(table.c.id))) or 0 for table in numbered}
        return cls(tx, chatter, policy, last)

    @property
    def is_full(self) -> bool:
        return len(self._rows["triggers"]) >= _BATCH

    async def flush(self) -> None:
        connection = self._tx.connection
        is_sqlite = connection.dialect.name == "sqlite"
        for table in _TABLES:
            if rows := self._rows.pop(table, None):
                defaults = {name: value for name, value in _defaults(table).items() if name not in rows[0]}
                names, rest = [*rows[0], *defaults], tuple(defaults.values())
                marks = ", ".join(f"{'?' if is_sqlite else '$'}{place + 1}" for place in range(len(names)))
                statement = f"INSERT INTO {table} ({', '.join(names)}) VALUES ({marks})"
                await connection.exec_driver_sql(statement, [(*row.values(), *rest) for row in rows])
                if table in self.last and not is_sqlite:
                    await connection.exec_driver_sql(f"SELECT setval('{table}_id_seq', max(id)) FROM {table}")

    def _add(self, table: str, **row: Any) -> None:
        self._rows[table].append(row)

    def _next(self, table: str) -> int:
        self.last[table] += 1
        return self.last[table]

    def _ts(self, at: float) -> str:
        """Of the next message."""
        return f"{int(at)}.{(self.last['triggers'] + 1) % 1_000_000:06}"

    def thread(self, key: str, channel: Channel) -> _Thread:
        thread = _Thread(self._next("threads"), key, channel)
        self._add("threads", id=thread.id, key=key, channel=channel.id, channel_name=channel.name, has_history=True)
        return thread

    def chat_thread(self, channel: Channel, at: float) -> _Thread:
        return self.thread(f"slack:T1:{channel.id}:{self._ts(at)}", channel)

    def forge_thread(self, repo: str, number: int) -> _Thread:
        return self.thread(f"github:{repo}:{number}", _repository(repo)._replace(name=f"{repo}#{number}"))

    def message(
        self,
        thread: _Thread,
        at: float,
        text: str,
        is_reply: bool,
        *,
        event: str = "message",
        evidence: str = "",
        outcome: str = "context",
        ticket_id: int | None = None,
        pull: int | None = None,
    ) -> int:
        channel, ts, trigger_id = thread.channel, self._ts(at), self._next("triggers")
        if event == "message":
            key, url = (
                f"slack:T1:{channel.id}:{ts}",
                f"https://chat.example/archives/{channel.id}/p{ts.replace('.', '')}",
            )
            sender = _SENDERS[trigger_id % len(_SENDERS)]
        else:
            part = {"issue": "opening", "check_failed": "check"}.get(event, event)
            key, url = (
                f"{thread.key}:{part}:{trigger_id}",
                f"https://forge.example/{channel.name.replace('#', '/issues/')}",
            )
            sender = _FORGE if event == "check_failed" else _REVIEWER
        self._add(
            "triggers",
            id=trigger_id,
            key=key,
            thread_id=thread.id,
            channel=channel.id,
            audience=str(channel.audience),
            sender_id=sender[0],
            sender_name=sender[1],
            sender_kind="system" if sender is _FORGE else "member",
            text=text,
            evidence=evidence,
            is_reply=is_reply,
            sent_at=at,
            url=url,
            event=event,
            details=pull and json.dumps({"pull": pull}),
        )
        self._add(
            "decisions",
            trigger_id=trigger_id,
            strength="explicit" if ticket_id else "inferred",
            outcome=outcome,
            reason=f"to t{ticket_id}" if ticket_id else "",
            policy_version=self._policy,
            ticket_id=ticket_id,
            decided_at=at,
        )
        return trigger_id

    def ticket(self, ticket_id: int, matter: Matter, at: float, channel: Channel, repo: str, stage: Stage) -> None:
        pull, head, ended = FIRST_PULL + ticket_id - 1, self._chatter.commit(), at + 3600
        asked_in = self.chat_thread(channel, at)
        request = self.message(asked_in, at, matter.request, False, outcome="accepted", ticket_id=ticket_id)
        self.message(asked_in, at + 60, self._chatter.message(), True)
        reviewed_in = self.forge_thread(repo, pull)
        delivery: dict[str, Any] = {"event": "review", "outcome": "delivered", "ticket_id": ticket_id, "pull": pull}
        self.message(reviewed_in, at + 1800, matter.review, True, **delivery)
        self._add(
            "tickets",
            id=ticket_id,
            title=matter.title,
            audience=str(channel.audience),
            repo=repo,
            stage=str(stage),
            status=f"Its pull request was {stage}.",
            base_branch="main",
            pull_number=pull,
            pull_url=f"https://forge.example/{repo}/pull/{pull}",
            created_at=at,
            updated_at=ended,
        )
        self._add("agents", key=worker_of(ticket_id), queued=False, steps=12, tokens=90_000)
        self._add(
            "mandates",
            ticket_id=ticket_id,
            trigger_id=request,
            source="slack",
            channel=channel.id,
            requester=_SENDERS[request % len(_SENDERS)][0],
            words=matter.request,
            strength="explicit",
            policy_version=self._policy,
            repo=repo,
            branch=f"hushfix/t{ticket_id}-{head[:6]}",
            hosts="[]",
            max_steps=200,
            max_tokens=5_000_000,
            created_at=at,
        )
        for thread in (asked_in, reviewed_in):
            self._add("subscriptions", ticket_id=ticket_id, thread_id=thread.id, owning=True)
        diff = "".join(f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n" for path in matter.paths)
        self._add("saves", ticket_id=ticket_id, head=head, pack=b"", diff=diff)
        self._add(
            "submissions",
            ticket_id=ticket_id,
            head=head,
            title=matter.title,
            body=matter.summary,
            summary=matter.summary,
            proven_tests="[]",
            changes_ci=False,
            answers=json.dumps([request]),
            created_at=at + 900,
        )
        self.last["tickets"] = max(self.last["tickets"], ticket_id)


class _Traffic:
    """Conversations, one after another."""

    def __init__(self, writer: _Writer, chatter: Chatter) -> None:
        self._writer, self._chatter, self._random = writer, chatter, chatter.random
        self._streams: dict[str, _Thread] = {}

    def _pick(self, shares: dict[Any, int]) -> Any:
        return self._random.choices(list(shares), list(shares.values()))[0]

    def _stream(self, key: str, channel: Channel) -> _Thread:
        if key not in self._streams:
            self._streams[key] = self._writer.thread(key, channel)
        return self._streams[key]

    def ticket(self, at: float) -> None:
        ticket_id = self._writer.last["tickets"] + 1
        ticket_id += ticket_id % _SPARE_ID == 0
        channel = self._pick({channel: share for channel, share in _CHANNELS.items() if channel.audience != DIRECT})
        repo = self._pick(_REPOS) if channel.audience.reads(TEAM) else _PUBLIC_REPO
        stage = self._pick({Stage.MERGED: 5, Stage.CLOSED: 1})
        self._writer.ticket(ticket_id, self._chatter.matter(), at, channel, repo, stage)

    def conversation(self, at: float, most: int) -> None:
        writer, chatter, roll = self._writer, self._chatter, self._random.random()
        if roll < _FAILED_CHECKS:
            repo = self._pick(_REPOS)
            thread, text = self._stream(f"github:{repo}:branch", _repository(repo)), "The check tests failed on main."
            writer.message(thread, at, text, False, event="check_failed", evidence=chatter.log())
            return
        is_issue = roll < _FAILED_CHECKS + _ISSUES
        if is_issue:
            # Far above the numbers of the pull requests.
            thread = writer.forge_thread(self._pick(_REPOS), 1_000_000 + writer.last["threads"])
        elif (channel := self._pick(_CHANNELS)).audience == DIRECT:
            thread = self._stream(f"slack:T1:{channel.id}", channel)
        else:
            thread = writer.chat_thread(channel, at)
        for place in range(min(most, 1 + int(self._random.expovariate(1 / 4)))):
            event = ("comment" if place else "issue") if is_issue else "message"
            is_reply = place > 0 and thread.channel.audience != DIRECT
            writer.message(thread, at + min(place * 45, 3600), chatter.message(), is_reply, event=event)


async def fill(database: Database, triggers: int, tickets: int, seed: int = 0, days: int = 365) -> None:
    """Adds exactly so many of each, in the order of their times, ending two hours ago. Call it once for a store."""
    if triggers < _TICKET_MESSAGES * tickets:
        raise ValueError(f"Each Ticket needs {_TICKET_MESSAGES} Triggers.")
    chatter, began = Chatter(seed), time.time() - days * DAY - 7200
    async with database.write() as tx:
        writer = await _Writer.start(tx, chatter)
        traffic, before, made = _Traffic(writer, chatter), writer.last["triggers"], 0
        while (written := writer.last["triggers"] - before) < triggers:
            at, spare = (
                began + days * DAY * written / triggers,
                triggers - written - _TICKET_MESSAGES * (tickets - made),
            )
            if not spare or made < tickets * written / triggers:
                traffic.ticket(at)
                made += 1
            else:
                traffic.conversation(at, most=spare)
            if writer.is_full:
                await writer.flush()
        await writer.flush()


async def add_ticket(
    database: Database,
    *,
    title: str,
    request: str,
    summary: str,
    review: str,
    days_ago: float,
    audience: Audience = TEAM,
    repo: str = "acme/shop",
    paths: Sequence[str] = (),
    stage: Stage = Stage.MERGED,
) -> int:
    """Plants an ended Ticket under the first free id after those that are older, and returns that id."""
    at, rows = time.time() - days_ago * DAY, tables.tickets.c
    channel = next((each for each in _CHANNELS if each.audience == audience), Channel("C401", "#elsewhere", audience))
    async with database.write() as tx:
        writer = await _Writer.start(tx, Chatter(round(days_ago * DAY)))
        older = await tx.value(sa.select(sa.func.max(rows.id)).where(rows.created_at <= at)) or 0
        taken = set(await tx.values(sa.select(rows.id).where(rows.id > older)))
        ticket_id = next(free for free in itertools.count(older + 1) if free not in taken)
        writer.ticket(ticket_id, Matter(title, request, summary, review, tuple(paths)), at, channel, repo, stage)
        await writer.flush()
    return ticket_id


def questions(count: int, seed: int = 0) -> list[str]:
    """One of each of `SORTS` in turn."""
    chatter = Chatter(seed)
    return [chatter.question(SORTS[place % len(SORTS)]) for place in range(count)]
