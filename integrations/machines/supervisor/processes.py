"""Starting, measuring and killing a sandbox's processes."""
# ruff: noqa: PTH123, PTH208

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import ctypes
import os
import resource
import struct
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 4, 15, 36
REPORT = struct.Struct("II")  # a keeper's pid, and its command's status
KILLED = 137
OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
libc = ctypes.CDLL(None)


def confine(user: int, process_cap: int) -> int:
    """Give up what the launcher could not take away; zero leaves either as it is. Returns the OOM score's file."""
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)  # bwrap leaves one open
    oom_score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    if user:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    if process_cap:
        ceiling = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        limit = process_cap if ceiling == resource.RLIM_INFINITY else min(process_cap, ceiling)
        resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.umask(0o022)
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # commands cannot trace this process or open its files
    libc.prctl(PR_SET_NAME, b"supervisor", 0, 0, 0)  # out of the way of `pkill python`
    return oom_score


def fork_keeper(oom_score: int) -> int:
    """A kernel that is short of memory kills commands first, then the supervisor, and the service last."""
    os.write(oom_score, b"1000")
    keeper = os.fork()
    if keeper:
        libc.write(oom_score, b"500", 3)  # quiet if the engine has set a higher floor
    return keeper


def patiently(start: Callable[[], int], meanwhile: Callable[[], None] = lambda: None) -> int:
    """Start a process, though a fork bomb may hold every place until it is ended."""
    for _ in range(60):
        try:
            return start()
        except BlockingIOError:
            time.sleep(0.05)
            meanwhile()
    return start()


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def number_in(table: bytes, label: bytes) -> int:
    words = table.partition(b"\n" + label)[2].split()
    return int(words[0]) if words else 0


class Process:
    def __init__(self, pid: int, row: list[bytes]) -> None:
        self.pid, self.group, self.threads = pid, int(row[2]), int(row[17])
        self.resident = int(row[21]) * resource.getpagesize()


def own_share(process: Process) -> int:
    """Slower to learn than `resident`. It counts shared pages once, and no mapped file, which the kernel can drop."""
    if shares := read(f"/proc/{process.pid}/smaps_rollup"):
        return (number_in(shares, b"Pss:") - number_in(shares, b"Pss_File:")) * 1024
    status = read(f"/proc/{process.pid}/status")  # afresh: a fork that has just ended holds nothing
    return (number_in(status, b"RssAnon:") + number_in(status, b"RssShmem:")) * 1024


def written_by(pid: int) -> int:
    return number_in(read(f"/proc/{pid}/io"), b"write_bytes:")


def oom_kills() -> int:
    return sum(number_in(read(counter), b"oom_kill ") for counter in OOM_COUNTERS)


def processes() -> dict[int, tuple[int, Process]]:
    """Every process by its pid, with the pid of its parent."""
    stats = {int(name): read(f"/proc/{name}/stat") for name in os.listdir("/proc") if name.isdigit()}
    rows = {pid: stat.rpartition(b")")[2].split() for pid, stat in stats.items() if stat}
    return {pid: (int(row[1]), Process(pid, row)) for pid, row in rows.items()}


def processes_by_keeper() -> dict[int, list[Process]]:
    """Each child of process 1, followed by its descendants."""
    children: dict[int, list[Process]] = {}
    for parent, process in processes().values():
        children.setdefault(parent, []).append(process)
    families = {keeper.pid: [keeper] for keeper in children.pop(1, [])}
    for family in families.values():
        for elder in family:
            family += children.pop(elder.pid, [])
    return families


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    libc.kill(pid, number)  # unlike os.kill, quiet about a process that has just ended


def kill_all(is_doomed: Callable[[int], bool]) -> None:
    """Kill the families of these keepers, but not the caller. All are stopped first, or a fork bomb would regrow."""
    stopped = {os.getpid()}
    while True:
        doomed = [member for keeper, family in processes_by_keeper().items() if is_doomed(keeper) for member in family]
        targets = {member.pid for member in doomed} | {-member.group for member in doomed if member.group > 1}
        if targets <= stopped:
            break
        for target in sorted(targets - stopped):
            kill(target, signal.SIGSTOP)
        stopped |= targets
    for target in targets - {os.getpid()}:
        kill(target)


def abort(keeper: int) -> None:
    kill(keeper, signal.SIGUSR1)
    kill(keeper, signal.SIGCONT)


class Ending:
    """Of a process, with all the descendants that it has waited for."""

    def __init__(self, status: int, usage: resource.struct_rusage) -> None:
        self.status = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        self.written = usage.ru_oublock * 512
        self.most_resident = usage.ru_maxrss * 1024


def reap() -> tuple[dict[int, Ending], bool]:
    """The children that have ended, and whether any child is left."""
    ended: dict[int, Ending] = {}
    while True:
        try:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return ended, False
        if not pid:
            return ended, True
        ended[pid] = Ending(status, usage)


def keep(argv: list[bytes], reports: int) -> int:
    """Run one command. Its orphans become this process's children, so they can all be counted and killed."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ignored = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        command = patiently(
            lambda: os.posix_spawnp(argv[0], argv, os.environ, setsid=True, setsigmask=(), setsigdef=ignored)
        )
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        reason = "command not found" if missing else str(error.strerror)
        os.write(2, argv[0][:200] + f": {reason}\n".encode())
        return 127 if missing else 126
    status = None
    while True:
        woken = signal.sigwaitinfo((signal.SIGCHLD, signal.SIGUSR1))
        if woken.si_signo == signal.SIGUSR1 and woken.si_pid == 1:
            break
        ended, any_left = reap()
        if status is None and command in ended:
            status = ended[command].status
            if any_left:
                os.write(reports, REPORT.pack(os.getpid(), status))
        if status is not None and not any_left:
            return status
    while reap()[1]:
        kill_all(lambda keeper: keeper == os.getpid())
        signal.sigtimedwait((signal.SIGCHLD,), 0.05)
    return KILLED
