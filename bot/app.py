"""The one place that wires the service together."""

import asyncio
import signal
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial

import structlog
from aiohttp import web

from bot import signing
from bot.minds import open_minds
from bot.policy_checks import problems_of
from bot.settings import BadSettings, Config, Environment, reveal
from bot.slack.app import SlackApp
from bot.slack.source import connect_slack
from engine.domain import agents
from engine.domain.audience import TEAM
from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.machine import LOCAL
from engine.domain.policy import Git, Policy
from engine.domain.redaction import Redactor
from engine.domain.source import SenderKind
from engine.gate.intake import Gate
from engine.gate.ledger import StoreLedger
from engine.gate.triage import Triage
from engine.memory import erasure, upkeep
from engine.outbox import Outbox
from engine.router.router import route
from engine.runtime import Runtime
from engine.services import Services, Workshop
from engine.steering import Steering, take_in_file
from engine.store import machines, tickets
from engine.store.database import Database
from engine.tickets import (
    answers,
    approvals,
    ci,
    delivery,
    expiry,
    owners,
    publishing,
    speech,
    standing,
    waiting,
    withheld,
)
from engine.tickets.pairing import Roster
from engine.worker.shift import work
from engine.worker.upkeep import keep_machines
from engine.workspace.fleet import Fleet
from engine.workspace.workspaces import Workspaces
from integrations.github.credentials import AppKey, Token
from integrations.github.forge import GitHubForge
from integrations.github.source import GitHubSource
from integrations.github.watching import watch
from integrations.machines import open_machine
from integrations.machines.egress import Egress
from integrations.machines.remote.hub import Hub
from integrations.services import open_services

log = structlog.get_logger()

# GitHub never sends a lost webhook again, so polling goes on beside it.
_POLL_SECONDS, _POLL_SECONDS_BESIDE_WEBHOOK = 10, 60


async def serve(config: Config, environment: Environment, keys: Mapping[str, str], redact: Redactor) -> None:
    """Run until SIGINT or SIGTERM. Whatever is cut short then goes on at the next start."""
    main = asyncio.current_task()
    assert main is not None
    # Only once: a second signal would cut short the closing of sandboxes.
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: main.cancelling() or main.cancel())
    with suppress(asyncio.CancelledError):
        async with AsyncExitStack() as stack:
            await _start(stack, config, environment, keys, redact)
            await asyncio.Future()


async def _start(
    stack: AsyncExitStack, config: Config, environment: Environment, keys: Mapping[str, str], redact: Redactor
) -> None:
    database = await _open_store(stack, environment)
    async with database.write() as tx:
        version, dropped = await take_in_file(tx, config.policy, config.repos)
    steering = Steering(database, version, problems_of)
    slack = await stack.enter_async_context(
        connect_slack(reveal(environment.slack_bot_token), environment.slack_api_url, _groups(steering.policy))
    )
    steering.listeners.append(lambda policy: slack.follow_groups(_groups(policy)))
    git = await signing.checked(config.git)
    forge = _open_forge(stack, environment) if config.repos else None
    bases = {name: repo.base for name, repo in config.repos.items()}
    github = GitHubSource(forge, bases, config.github.handle) if forge else None
    named = await stack.enter_async_context(open_services(config.services, keys, config.sandbox.certificates))
    egress = Egress(config.sandbox, named)
    workshop = None
    if forge:
        workshop = Workshop(forge, await _open_workspaces(stack, config, environment, egress, forge, git), named)
    services = Services(
        database=database,
        runtime=Runtime(database),
        outbox=Outbox(database, redact),
        redact=redact,
        steering=steering,
        limits=config.limits,
        repos=config.repos,
        minds=await open_minds(stack, config.models, environment),
        git=git,
        forge_handle=config.github.handle,
        chat=slack,
        sources={source.name: source for source in (slack, github) if source},
        optional_workshop=workshop,
    )
    await _start_engine(stack, services)
    await _check_names(services)
    if dropped:
        async with database.write() as tx:
            text = (
                f"The configuration file was edited, and replaces what had been set while I ran: {'; '.join(dropped)}"
            )
            await speech.tell_admins(services, tx, f"overrides:{version.id}", text)

    gate, app = Gate(services), web.Application()
    slack_app = SlackApp(slack, gate, signing_secret=reveal(environment.slack_signing_secret))
    slack_app.add_routes(app)
    if github:
        secret = reveal(environment.github_webhook_secret) or None
        seconds = config.github.poll_seconds or (_POLL_SECONDS_BESIDE_WEBHOOK if secret else _POLL_SECONDS)
        watcher = await stack.enter_async_context(watch(github, gate, StoreLedger(services), seconds, secret))
        watcher.add_routes(app)
    hub = Hub(Roster(services), egress) if workshop and config.machines.url else None
    if hub:
        hub.add_routes(app)
    address = await _listen(stack, config, app, slack_app, database)
    if hub:
        stack.push_async_callback(hub.close)  # Before the server, which would wait for its connections.
    if environment.slack_app_token:
        await stack.enter_async_context(slack_app.socket_mode(reveal(environment.slack_app_token)))
    if steering.policy.has_auto:
        log.warning("In auto mode pull requests open unasked, so your CI will run code that no person has read")
    log.info("Hushfix is ready", address=address, mode=str(steering.policy.mode))


def _groups(policy: Policy) -> list[str]:
    return [name for name in policy.people if name.startswith("S")]


async def _open_store(stack: AsyncExitStack, environment: Environment) -> Database:
    try:
        environment.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        environment.home.chmod(0o700)
    except OSError as error:
        raise BadSettings(f"The state folder (HUSHFIX_HOME) cannot be used: {error}") from error
    database = Database(environment.store_url)
    stack.push_async_callback(database.close)
    await stack.enter_async_context(database.claim())
    await database.migrate()
    return database


def _open_forge(stack: AsyncExitStack, environment: Environment) -> GitHubForge:
    if environment.github_app_id and environment.github_private_key:
        credential: AppKey | Token = AppKey(environment.github_app_id, reveal(environment.github_private_key))
    else:
        credential = Token(reveal(environment.github_token))
    forge = GitHubForge(credential, environment.github_api_url)
    stack.callback(forge.close)
    return forge


async def _open_workspaces(
    stack: AsyncExitStack, config: Config, environment: Environment, egress: Egress, forge: GitHubForge, git: Git
) -> Workspaces:
    local = None
    if config.machines.local:
        local = await stack.enter_async_context(open_machine(config.sandbox, environment.home, egress))
    fleet = Fleet(config.machines, local)
    workspaces = Workspaces(fleet, forge, environment.home / "mirrors", git, config.limits.command_seconds)
    stack.push_async_callback(workspaces.close)
    return workspaces


async def _start_engine(stack: AsyncExitStack, services: Services) -> None:
    runtime, outbox = services.runtime, services.outbox
    runtime.add_role(agents.TRIAGE, Triage(services))
    runtime.add_role(agents.ROUTER, partial(route, services))
    runtime.add_role(agents.WORKER, partial(work, services))
    outbox.add_kind(speech.POST, partial(delivery.post, services))
    outbox.add_kind(speech.ATTACH, partial(delivery.attach, services))
    outbox.add_kind(speech.REVISE, partial(delivery.revise, services), repeatable=True)
    outbox.add_kind(speech.MARK, partial(delivery.mark, services), repeatable=True)
    outbox.add_kind(publishing.PUBLISH, partial(publishing.publish, services))
    outbox.add_kind(owners.ASK_FOR_REVIEW, partial(owners.ask_for_review, services))
    outbox.add_kind(withheld.LOOK_AT_CI, partial(ci.look, services), repeatable=True)
    outbox.add_kind(approvals.SHOW, partial(answers.show, services))
    outbox.add_kind(approvals.EXPIRE, partial(answers.expire, services), repeatable=True)
    outbox.add_kind(standing.RECHECK, partial(standing.recheck, services), repeatable=True)
    outbox.add_kind(erasure.ERASE, partial(erasure.on_order, services), repeatable=True)
    await stack.enter_async_context(runtime.running())
    await stack.enter_async_context(outbox.running(partial(speech.tell_of_trouble, services)))
    chores = [expiry.keep_sweeping, standing.keep_watching, upkeep.keep_indexing, upkeep.keep_pruning]
    for chore in chores + [keep_machines, waiting.keep_looking] * bool(services.optional_workshop):
        stack.push_async_callback(_end, asyncio.create_task(chore(services)))


async def _end(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


async def _check_names(services: Services) -> None:
    """A wrong name stops nothing else, but must not wait for the first request to be noticed."""

    async def check_repo(repo: str) -> None:
        try:
            await services.forge.repository(repo)
        except (Refused, Unavailable) as error:
            await tell(f"refused:{repo}", f"I cannot work on {repo}: {error}")

    async def check_machines(repo: str) -> None:
        async with services.database.read() as reader:
            known = {LOCAL, *(found.name for found in await machines.listing(reader))}
        if unknown := ", ".join(name for name in services.repos[repo].machines if name not in known):
            await tell(f"machine:{repo}", f"`machines` of {repo} names {unknown}, but no such Machine has joined.")

    async def check_admin(admin: str) -> None:
        with suppress(Unavailable):
            if (await services.chat.sender(admin, "")).kind is not SenderKind.MEMBER:
                await tell(f"admin:{admin}", f"{admin} in policy.admins is no full member of this workspace.")

    async def check_reply_in(channel: str) -> None:
        try:
            if not (await services.chat.audience(services.chat.top_level(channel))).reads(TEAM):
                raise Refused("It has guests or outsiders.")
        except Refused as error:
            await tell(f"reply_in:{channel}", f"I cannot use the channel {channel} for `reply_in`: {error}")
        except Unavailable:
            pass

    async def tell(once: str, text: str) -> None:
        async with services.database.write() as tx:
            await speech.tell_admins(services, tx, f"{once}:{speech.today()}", text)

    reply_in = {channel.reply_in for channel in services.policy.channels.values() if channel.reply_in}
    await asyncio.gather(
        *map(check_repo, services.repos),
        *map(check_machines, services.repos),
        *map(check_admin, services.policy.admins),
        *map(check_reply_in, reply_in),
    )


async def _listen(
    stack: AsyncExitStack, config: Config, app: web.Application, slack_app: SlackApp, database: Database
) -> str:
    async def health(_: web.Request) -> web.Response:
        checks = {"slack": slack_app.connected, "database": True}
        try:
            async with database.read() as reader:
                await tickets.newest(reader, 1)
        except StoreDown:
            checks["database"] = False
        return web.json_response(checks, status=200 if all(checks.values()) else 503)

    app.router.add_get("/healthz", health)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, config.host, config.port).start()
    except OSError as error:
        raise BadSettings(
            f"Cannot listen on {config.host}:{config.port} ({error.strerror}). Set another `port`."
        ) from error
    return f"http://{config.host}:{runner.addresses[0][1]}"
