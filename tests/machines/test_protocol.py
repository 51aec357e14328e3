"""The host's end, against a supervisor that breaks the protocol, and the other way round."""

import asyncio
from contextlib import nullcontext

import pytest

from engine.domain.errors import Unavailable
from engine.domain.network import Network
from integrations.machines import MachineSettings, open_machine
from integrations.machines.egress import Egress
from integrations.machines.sandbox import SupervisedSandbox
from integrations.machines.supervisor import frames
from integrations.machines.supervisor.frames import frame

MISDEEDS = {
    "huge frame": frames.HEADER.pack(frames.DATA, 1, 2**31),
    "unknown kind": frame(99, 1),
    "short status": frame(frames.EXIT, 1, b"\0"),
    "past the window": frame(frames.CONNECT, 2) + frame(frames.DATA, 2, bytes(frames.CHUNK)) * 9,
    "endless connections": b"".join(frame(frames.CONNECT, 2 * number) for number in range(1000)),
}


class ScriptedLink:
    def __init__(self, answer):
        self.answer = answer
        self.output = asyncio.Queue()
        self.output.put_nowait(frame(frames.READY, 0))

    async def read(self):
        return await self.output.get()

    async def write(self, data):
        self.output.put_nowait(self.answer)


@pytest.mark.parametrize("misdeed", MISDEEDS)
async def test_a_sandbox_that_breaks_the_protocol_is_ended(misdeed):
    sandbox = SupervisedSandbox(nullcontext(ScriptedLink(MISDEEDS[misdeed])), Egress(MachineSettings()), Network())
    await sandbox.started()
    with pytest.raises(Unavailable, match=r"frame|connections"):
        await sandbox.exec(["true"], print)
    await sandbox.life


@pytest.mark.usefixtures("bubblewrap")
async def test_a_supervisor_ends_rather_than_hold_what_is_sent_past_the_window(state):
    async with open_machine(MachineSettings(kind="bubblewrap"), state) as machine, await machine.attach("work") as link:
        await link.write(frame(frames.RUN, 1, b"sleep\x00900"))
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                await link.write(frame(frames.DATA, 1, bytes(frames.CHUNK)))
