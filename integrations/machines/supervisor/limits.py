"""Finds the command that has taken its sandbox past a limit, and ends that one alone."""

from __future__ import annotations

import time

from .disk import Disk
from .processes import Ending, Process, abort, kill_all, oom_kills, own_share, processes_by_keeper, written_by

PACE_HALF_LIFE = 0.25
MEMORY = "its sandbox needed over {} MB of memory (memory_mb under [sandbox])"
PROCESSES = "its sandbox had over {} processes and threads (processes under [sandbox])"
DISK = "its sandbox had added over {} MB to the disk (disk_mb under [sandbox]). Delete files to go on"
DISK_FULL = "the Machine's disk is nearly full, before disk_mb under [sandbox] was reached. Delete files to go on"
TIME = "it ran for over {:g} minutes (command_minutes of this Machine)"


class Family:
    """A command and all that descends from it."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.members: list[Process] = []
        self.status: int | None = None
        """The command's own. What it left behind may live on."""
        self.ending: Ending | None = None
        """The keeper's, once all are gone."""
        self.was_running = True
        """At the last check."""
        self.offence = ""
        self.saw_oom_kill = False
        self.written = 0
        self.pace = 0.0


class Limits:
    def __init__(self, memory_mb: int, processes: int, disk_mb: int, minutes: float, folders: list[str]) -> None:
        self.memory_mb, self.processes, self.disk_mb, self.minutes = memory_mb, processes, disk_mb, minutes
        self.disk = Disk(folders, disk_mb * 2**20)
        self.families: dict[int, Family] = {}
        """By the pid of their keeper."""
        self.overdrawer: Family | None = None
        self.oom_kills = oom_kills()
        self.checked = time.monotonic()

    def enforce(self, ended: dict[int, Ending]) -> None:
        found = processes_by_keeper()
        if found.keys() - self.families.keys():  # their keeper was killed, so nothing else would end them
            kill_all(lambda keeper: keeper not in self.families)
        fading = 0.5 ** ((time.monotonic() - self.checked) / PACE_HALF_LIFE)
        written = 0
        for keeper, family in self.families.items():
            family.members = found.get(keeper, [])
            family.ending = ending = ended.get(keeper)
            if ending and family.status is None:
                family.status = ending.status
            total = ending.written if ending else sum(written_by(member.pid) for member in family.members)
            fresh, family.written = max(total - family.written, 0), total
            family.pace = family.pace * fading + fresh
            written += fresh
        for check in (self.check_oom_kills, self.check_time, self.check_processes, self.check_memory):
            if innocent := [family for family in self.families.values() if not family.offence]:
                check(innocent)
        self.check_disk(written)
        for keeper, family in list(self.families.items()):
            family.was_running = family.status is None
            if family.ending:
                del self.families[keeper]
            elif family.offence:
                abort(keeper)
        self.checked = time.monotonic()

    def check_oom_kills(self, families: list[Family]) -> None:
        """In a container the kernel may strike first, and does not say whom. So this goes by what points to one."""
        before, self.oom_kills = self.oom_kills, oom_kills()
        for family in families:
            family.saw_oom_kill |= self.oom_kills > before and bool(family.was_running or family.ending)
        for family in families:
            is_alone = self.oom_kills > before and len(self.families) == 1
            was_large = family.ending and family.ending.most_resident > self.memory_mb * 2**20 / 3
            if family.saw_oom_kill and (is_alone or was_large or family.status):
                family.offence = MEMORY.format(self.memory_mb)
                for other in families:
                    other.saw_oom_kill = False

    def check_time(self, families: list[Family]) -> None:
        for family in families:
            if self.minutes and family.status is None and time.monotonic() > family.started + self.minutes * 60:
                family.offence = TIME.format(self.minutes)

    def check_processes(self, families: list[Family]) -> None:
        counts = {family: sum(member.threads for member in family.members) for family in families}
        if sum(counts.values()) > self.processes:
            max(counts, key=counts.__getitem__).offence = PROCESSES.format(self.processes)

    def check_memory(self, families: list[Family]) -> None:
        """By looking, since an rlimit would break the JVM and V8."""
        limit = self.memory_mb * 2**20
        if sum(member.resident for family in families for member in family.members) > limit:
            sizes = {family: sum(map(own_share, family.members)) for family in families}
            if sum(sizes.values()) > limit:
                max(sizes, key=sizes.__getitem__).offence = MEMORY.format(self.memory_mb)

    def check_disk(self, written: int) -> None:
        pids = [member.pid for family in self.families.values() for member in family.members]
        if self.families and not self.overdrawer:
            busiest = max(self.families.values(), key=lambda family: (family.pace // 2**12, family.started))
            if self.disk.is_overdrawn(written, busiest.pace, pids):
                busiest.offence = DISK.format(self.disk_mb) if self.disk.added > self.disk.limit else DISK_FULL
                self.overdrawer = busiest
        if self.overdrawer and self.overdrawer.ending:
            self.disk.forgive(pids)
            self.overdrawer = None
