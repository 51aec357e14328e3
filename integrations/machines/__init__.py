"""Machines on this host: sandboxes made by Docker, Podman or bubblewrap."""

from integrations.machines.opening import open_machine
from integrations.machines.settings import MachineSettings

__all__ = ["MachineSettings", "open_machine"]
