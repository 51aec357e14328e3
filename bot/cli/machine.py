"""`hushfix machine invite | list | revoke`, beside the service."""

import re
import time

import typer

from bot.cli.store import open_store
from bot.settings import BadSettings, Config, Environment
from engine.domain.errors import Refused
from engine.domain.machine import LOCAL
from engine.store import machines
from engine.store.machines import Listed
from engine.tickets.pairing import join_command


async def invite(environment: Environment, config: Config, name: str) -> None:
    if not config.repos:
        raise BadSettings("There is no repository, and so no work for a Machine.")
    if not config.machines.url:
        raise BadSettings("Under [machines], set `url` to the address at which it reaches this service, and restart.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name) or name == LOCAL:
        raise BadSettings(f"A Machine's name is up to 40 of a-z, 0-9 and '-', and not {LOCAL}.")
    async with open_store(environment) as database, database.write() as tx:
        code = await machines.invite(tx, name, None)
    typer.echo(f"Within {machines.CODE_MINUTES} minutes, run this on {name}. It will see the repositories' code.\n")
    typer.echo(join_command(config.machines.url, code, is_personal=False))


async def show(environment: Environment) -> None:
    async with open_store(environment) as database, database.read() as reader:
        found = await machines.listing(reader)
    width = max((len(machine.name) for machine in found), default=0)
    for machine in found:
        kind = f"computer of {machine.owner}" if machine.owner else "pool"
        typer.echo(f"{machine.name:{width}}  {kind}, {_state(machine)}")
    if not found:
        typer.echo("No Machine has joined. `hushfix machine invite NAME` adds one to the pool.")


def _state(machine: Listed) -> str:
    if not machine.online_until:
        return "never connected" if machine.is_paired else "invited"
    if machine.online_until > time.time():
        return "connected"
    return time.strftime("offline since %Y-%m-%d %H:%M UTC", time.gmtime(machine.online_until))


async def revoke(environment: Environment, name: str) -> None:
    if name == LOCAL:
        raise BadSettings("To run no sandbox on this host, set `local = false` under [machines].")
    async with open_store(environment) as database, database.write() as tx:
        if not await machines.revoke(tx, [name]):
            raise Refused(f"There is no Machine {name}. `hushfix machine list` shows them.")
    typer.echo(f"{name} is revoked. Its sandboxes end within seconds; its state folder there is yours to delete.")
