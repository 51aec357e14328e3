"""Machines that join: their invitations, and the `Roster` port."""

import asyncio
import re
import time
from contextlib import AbstractContextManager, suppress
from itertools import count

import structlog

from engine.domain.errors import Refused, StoreDown
from engine.domain.machine import Computer, Machine, Member
from engine.domain.work import StoredTrigger
from engine.services import Services
from engine.store import machines
from engine.store.database import Transaction
from engine.tickets import speech

log = structlog.get_logger()

_LEASE_SECONDS = 60
_LOOK_SECONDS = 1
_COMPUTERS_A_PERSON = 5
_REVOKED = "This Machine is not paired, or has been revoked. It needs a new code."


def join_command(url: str, code: str, is_personal: bool) -> str:
    return f"hushfix machine join {url} --code {code}" + " --folder PATH" * is_personal


async def on_request(services: Services, tx: Transaction, asked: StoredTrigger, step: str, name: str) -> str:
    """A person pairs and unpairs their own computers. Returns the reply."""
    url = services.optional_workshop and services.workspaces.fleet.settings.url
    if not services.is_chat(asked.key):
        return "Ask me that in chat."
    theirs = [found for found in await machines.listing(tx) if found.owner == asked.sender_id]
    if step == "unpair":
        gone = await machines.revoke(tx, [found.name for found in theirs if name in ("", found.name)])
        return f"Unpaired: {', '.join(gone)}." if gone else "You have no such computer paired."
    if not url:
        return "No computer can join until an admin sets `url` under `[machines]` in hushfix.toml."
    await machines.revoke(tx, [found.name for found in theirs if not found.is_paired])
    if len(paired := [found.name for found in theirs if found.is_paired]) >= _COMPUTERS_A_PERSON:
        return f"You have {', '.join(paired)} already. Tell me `unpair {paired[0]}` first."
    stem = "-".join([*re.findall(r"[a-z0-9]+", asked.sender_name.lower()[:20]), "computer"])
    taken = {found.name for found in await machines.listing(tx)}
    free = next(found for n in count(1) if (found := stem + f"-{n}" * (n > 1)) not in taken)
    command = join_command(url, await machines.invite(tx, free, asked.sender_id), is_personal=True)
    text = (
        f"Within {machines.CODE_MINUTES} minutes, run this on your computer, with a folder that I may work in. "
        "It needs Hushfix installed there. "
        "Only work that you ask for can use it. Give the code to nobody."
    )
    # As a fact, which is not redacted. The copy that the chat echoes back is.
    await speech.say(services, tx, services.chat.top_level(asked.sender_id), text, fact=f"```\n{command}\n```")
    return "I have sent you the command in a direct message."


class Roster:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._fleet = services.workspaces.fleet

    async def pair(self, code: str, is_personal: bool, old_token: str | None) -> str:
        services = self._services
        async with services.database.write() as tx:
            if not (member := await machines.invited(tx, code)):
                raise Refused(f"This code is wrong, used, or over {machines.CODE_MINUTES} minutes old. Get a new one.")
            if member.owner and not is_personal:
                raise Refused("This code is for a person's own computer. Name a folder with --folder.")
            if is_personal and not member.owner:
                raise Refused("This code is for a member of the pool, which offers no folder.")
            if member.owner:
                text = f"{member.name} is now paired as yours. If that was not you, tell me `unpair {member.name}`."
                await speech.say(services, tx, services.chat.top_level(member.owner), text)
            else:
                await speech.tell_admins(services, tx, f"paired:{member.id}", f"{member.name} has joined the pool.")
            if replaced := old_token and await machines.holder_of(tx, old_token):
                await machines.revoke(tx, [replaced.name])
            return await machines.pair(tx, member)

    async def identify(self, token: str) -> Member:
        async with self._services.database.read() as reader:
            if member := await machines.holder_of(reader, token):
                return member
        raise Refused(_REVOKED)

    async def lend_machine(self, member: Member, machine: Machine) -> None:
        await self._lend(member, self._fleet.lending(self._fleet.pool, member.name, machine))

    async def lend_computer(self, member: Member, computer: Computer) -> None:
        await self._lend(member, self._fleet.lending(self._fleet.computers, member.name, (member, computer)))

    async def _lend(self, member: Member, lending: AbstractContextManager[None]) -> None:
        log.info("Machine connected", machine=member.name)
        try:
            with lending:
                await self._until_revoked(member)
        finally:
            log.info("Machine disconnected", machine=member.name)
            with suppress(StoreDown):
                await self._note_online(member, 0)

    async def _until_revoked(self, member: Member) -> None:
        noted_at = 0.0
        while True:
            with suppress(StoreDown):
                async with self._services.database.read() as reader:
                    if await machines.named(reader, member.name) != member:
                        raise Refused("This Machine has been revoked.")
                if time.time() > noted_at + _LEASE_SECONDS / 2:
                    await self._note_online(member, _LEASE_SECONDS)
                    noted_at = time.time()
            await asyncio.sleep(_LOOK_SECONDS)

    async def _note_online(self, member: Member, seconds: float) -> None:
        async with self._services.database.write() as tx:
            await machines.note_online_until(tx, member, time.time() + seconds)
