"""`hushfix status`: what the store says, whether or not the service is running."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bot.cli.store import open_store
from bot.settings import Environment
from engine.domain.wording import one_line
from engine.domain.work import Outcome
from engine.store import debts, effects, notices, spending, tickets, triggers
from engine.store.database import Reader

_NEWEST = 50
_OUTCOMES = {"context": "kept as context", "fetched": "from history", "in_routing": "waiting for the Router"}
_TITLES = {
    "notices": "Latest notices",
    "tickets": f"Tickets (the latest {_NEWEST} at most)",
    "would_accept": "Would have accepted (mention Hushfix in the thread to have it done)",
    "undelivered": "Not delivered",
    "tokens": "Tokens in the last 30 days",
}


async def show_status(environment: Environment, as_json: bool) -> None:
    async with open_store(environment) as database, database.read() as reader:
        status = await _read(reader)
    if as_json:
        print(json.dumps(status, indent=2))
        return
    console = Console()
    counts = ", ".join(
        f"{count} {_OUTCOMES.get(outcome) or outcome.replace('_', ' ')}"
        for outcome, count in status["decisions"].items()
    )
    console.print(f"Messages: {counts or 'none yet'}.\nRequests not yet answered: {status['unanswered']}.")
    for key, title in _TITLES.items():
        if rows := status[key]:
            table = Table(title=title, title_justify="left")
            for column in rows[0]:
                table.add_column(column.replace("_", " "), overflow="fold")
            for row in rows:
                table.add_row(*(Text(_printable(value)) for value in row.values()))
            console.print(table)


def _printable(value: object) -> str:
    return "".join(filter(str.isprintable, one_line("" if value is None else str(value), 500)))


async def _read(reader: Reader) -> dict[str, Any]:
    return {
        "decisions": dict(sorted((await triggers.count_outcomes(reader)).items())),
        "unanswered": await debts.count_unpaid(reader),
        "notices": [
            {"time": f"{datetime.fromtimestamp(notice.created_at, UTC):%Y-%m-%d %H:%M} UTC", "text": notice.text}
            for notice in await notices.newest(reader, 5)
        ],
        "tickets": [
            {
                "id": f"t{t.id}",
                "title": t.title,
                "stage": t.stage,
                "status": t.status,
                "pull_request": t.pull_url,
            }
            for t in await tickets.newest(reader, _NEWEST)
        ],
        "would_accept": [
            {"channel": t.channel_name, "reason": t.reason, "rule": t.rule, "message": t.url}
            for t in await triggers.with_outcome(reader, Outcome.WOULD_ACCEPT, _NEWEST)
        ],
        "undelivered": [
            {"kind": effect.kind, "to": effect.lane, "attempts": effect.attempts, "error": effect.error}
            for effect in await effects.troubled(reader, _NEWEST)
        ],
        "tokens": [asdict(spent) for spent in await spending.in_last(reader, days=30)],
    }
