"""Starting, limiting and killing a sandbox's processes."""
# ruff: noqa: PTH123, PTH208

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import ctypes
import os
import resource

PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 4, 15, 36
libc = ctypes.CDLL(None)


def confine(user: int, process_limit: int) -> None:
    """Give up what the launcher could not take away. Zero leaves either as it is."""
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # a host short of memory kills sandboxes before the service
    if user:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    if process_limit:
        ceiling = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        limit = process_limit if ceiling == resource.RLIM_INFINITY else min(process_limit, ceiling)
        resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)  # bwrap leaves one open
    os.umask(0o022)
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # commands cannot trace this process or open its files
    libc.prctl(PR_SET_NAME, b"supervisor", 0, 0, 0)  # out of the way of `pkill python`


def read_proc(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def processes() -> dict[int, tuple[int, int]]:
    """The parent and the resident bytes of every process but the first."""
    stats = {int(name): read_proc(int(name), "stat") for name in os.listdir("/proc") if name.isdigit()}
    rows = {pid: stat.rpartition(b")")[2].split() for pid, stat in stats.items() if stat and pid != 1}
    return {pid: (int(row[1]), int(row[21]) * resource.getpagesize()) for pid, row in rows.items()}


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    libc.kill(pid, number)  # unlike os.kill, quiet about a process that has just ended


def reap() -> tuple[dict[int, int], bool]:
    """The statuses of the children that have ended, and whether any child is left."""
    ended: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return ended, False
        if not pid:
            return ended, True
        ended[pid] = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def enforce_memory(limit: int) -> None:
    """Kill the largest process if all together hold too much. An rlimit would break the JVM and V8."""
    sizes = {pid: resident for pid, (_, resident) in processes().items()}
    if sum(sizes.values()) > limit:
        for pid in sizes:  # slower, but counts shared pages once
            shares = read_proc(pid, "smaps_rollup").partition(b"\nPss:")[2].split()
            sizes[pid] = int(shares[0]) * 1024 if shares else sizes[pid]
        if sum(sizes.values()) > limit:
            kill(max(sizes, key=sizes.__getitem__))


def keep(argv: list[bytes]) -> int:
    """Run one command. Its orphans become this process's children, so an abort can find them all."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        ignored = (signal.SIGPIPE, signal.SIGXFSZ)
        command = os.posix_spawnp(argv[0], argv, os.environ, setsid=True, setsigmask=(), setsigdef=ignored)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        reason = "command not found" if missing else str(error.strerror)
        os.write(2, argv[0][:200] + f": {reason}\n".encode())
        return 127 if missing else 126
    while True:
        woken = signal.sigwaitinfo((signal.SIGCHLD, signal.SIGUSR1))
        if woken.si_signo == signal.SIGUSR1 and woken.si_pid == 1:
            break
        ended, _ = reap()
        if command in ended:
            return ended[command]
    while reap()[1]:
        table, family = processes(), [os.getpid()]
        for elder in family:
            family += [pid for pid, (parent, _) in table.items() if parent == elder]
        for pid in family[1:]:
            kill(pid)
        signal.sigtimedwait((signal.SIGCHLD,), 0.05)
    return 137
