"""What a member of the pool does for the service: the Machine port, and nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from engine.domain.errors import Refused
from integrations.machines.machine import LocalMachine
from integrations.machines.remote import protocol
from integrations.machines.remote.relay import Dial, relay


@dataclass(frozen=True, slots=True)
class PoolMember:
    machine: LocalMachine
    folders: Mapping[str, bool] = field(default_factory=dict)

    async def serve(self, request: protocol.Request, dial: Dial) -> protocol.Result:
        match request:
            case protocol.Toolchain():
                return await self.machine.toolchain(request.image)
            case protocol.ListWorkspaces():
                return await self.machine.workspaces()
            case protocol.MeasureDisk():
                return await self.machine.disk()
            case protocol.OpenWorkspace():
                launch = await self.machine.attach(request.workspace, copy_of=request.copy_of, image=request.image)
                await relay(launch, dial)
            case protocol.Seal():
                await self.machine.seal(request.workspace, request.name)
            case protocol.Remove():
                await self.machine.remove(request.workspace)
            case _:
                raise Refused("A member of the pool offers no folders, and runs nothing outside a sandbox.")
        return None
