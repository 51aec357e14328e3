import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest

from bot.slack.app import SlackApp
from bot.slack.source import SlackSource, connect_slack
from integrations.standins.server import LoopbackServer
from integrations.standins.slack import SlackStandin


class RecordingIntake:
    def __init__(self, changed):
        self.triggers = []
        self.amended = []
        self.erased = []
        self.audiences = []
        self.decisions = []
        self.errors = []
        self.calls_begun = 0
        self.open = asyncio.Event()
        self.open.set()
        self._changed = changed

    async def receive(self, trigger):
        await self._store(self.triggers, trigger)

    async def amend(self, trigger):
        await self._store(self.amended, trigger)

    async def erase(self, trigger_key):
        await self._store(self.erased, trigger_key)

    async def channel_changed(self, channel, audience):
        await self._store(self.audiences, (channel, str(audience)))

    async def decide(self, approval_id, person, approve):
        await self._store(self.decisions, (approval_id, person, approve))

    async def _store(self, records, record):
        self.calls_begun += 1
        self._changed()
        await self.open.wait()
        if self.errors:
            raise self.errors.pop(0)
        records.append(record)
        self._changed()


@dataclass
class Bot:
    slack: SlackStandin
    source: SlackSource
    app: SlackApp
    intake: RecordingIntake
    events_url: str

    def triggers_of(self, message):
        return [t for t in self.intake.triggers if t.key.endswith(f":{message.channel}:{message.ts}")]

    def key_of(self, message):
        return f"slack:T1:{message.channel}:{message.ts}"

    async def hears(self, *args, **fields):
        """Someone says a thing; gives the Trigger that it became."""
        return self.triggers_of(await self.slack.say(*args, **fields))[0]


@pytest.fixture
async def slack():
    async with SlackStandin(retry_delays=(0, 0.01, 0.02)) as slack:
        slack.add_user("U1", "support")
        slack.add_user("U2", "backend")
        slack.add_user("U8", "contractor", guest=True)
        slack.add_user("U9", "customer", team="T2")
        slack.add_bot("B1", "alerts")
        slack.add_group("S1", ["U2"])
        slack.add_channel("C1", "dev")
        yield slack


@pytest.fixture
async def start(slack):
    """Starts the bot, wired as the service wires it."""
    async with AsyncExitStack() as stack:

        async def start(transport="http", slack=slack, **options):
            source = await stack.enter_async_context(connect_slack(slack.bot_token, slack.api_url, **options))
            intake = RecordingIntake(slack.changed)
            app = SlackApp(source, intake, slack.signing_secret if transport == "http" else None)
            server = LoopbackServer()
            app.add_routes(server.app)
            await stack.enter_async_context(server)
            events_url = f"{server.url}/slack/events"
            if transport == "http":
                slack.request_url = events_url
            else:
                await stack.enter_async_context(app.socket_mode(slack.app_token))
            return Bot(slack, source, app, intake, events_url)

        yield start


@pytest.fixture
async def bot(start):
    return await start(user_groups=["S1"])


@pytest.fixture(params=["http", "socket"])
async def either_bot(request, start):
    return await start(request.param, user_groups=["S1"])
