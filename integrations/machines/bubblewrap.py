"""Sandboxes made by bubblewrap, with the host's own programs as their toolchain."""

import asyncio
import json
import os
import platform
import re
import shutil
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from engine.domain.errors import Refused, Unavailable
from engine.domain.machine import HOME, WORKSPACE
from integrations.machines.environment import HOSTNAME
from integrations.machines.folders import delete_tree, make_writable, unused_name
from integrations.machines.launcher import (
    NOBODY,
    SPARE_PROCESSES,
    Launcher,
    Link,
    Mount,
    Plan,
    host_user,
    supervisor_command,
)
from integrations.machines.settings import MachineSettings
from integrations.machines.supervisor.frames import CHUNK

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Only what programs need in order to run: the rest of /etc may hold secrets.
FROM_ETC = (
    *("alternatives", "ld.so.cache", "os-release", "debian_version", "mime.types", "protocols", "services"),
    *("ssl/certs", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("fonts", "java", "java-*", "maven/m2.conf", "maven/logging"),
)
NOT_PROGRAMS = ("/usr/src", "/usr/local/src", "/usr/local/etc", "/usr/local/var")
TEMPORARY = {"tmp": "/tmp", "var-tmp": "/var/tmp", "shm": "/dev/shm"}
EXIT_SECONDS = 5
# mount's newer way of calling the kernel cuts an option at 255 bytes.
MOUNT_OVERLAYS = """while [ "$1" != -- ]; do
  LIBMOUNT_FORCE_MOUNT2=always PATH=$0 mount -n -t overlay -o "$1" overlay "$2" || exit
  shift 2
done
shift
exec "$@"
"""


@dataclass(frozen=True, slots=True)
class SocketLink:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    stderr: asyncio.StreamReader

    async def read(self) -> bytes:
        with suppress(ConnectionError):
            if data := await self.reader.read(4 * CHUNK):
                return data
        complaint = (await self.stderr.read(CHUNK))[-500:].decode(errors="replace").strip()
        raise OSError(complaint or "its first process ended")

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()


class Bubblewrap:
    kind = "bubblewrap"
    advice = (
        "bubblewrap needs bash, git and python3 under /usr, and a kernel that lets it make user namespaces. "
        "On Ubuntu 24.04 and later, load AppArmor's bwrap-userns-restrict profile and run Hushfix as an "
        "ordinary user (see docs/sandboxes.md). Or start Docker or Podman."
    )

    def __init__(self, settings: MachineSettings, state_dir: Path, run: Path) -> None:
        program = shutil.which("bwrap")
        if not program:
            raise Unavailable(
                "bubblewrap is not installed. Start Docker or Podman or, on Linux, "
                "install the bubblewrap package (apt install bubblewrap)."
            )
        for folder in settings.toolchain:
            if not folder.is_dir():
                raise Unavailable(f"toolchain under [sandbox] names {folder}, which is not a folder.")
        self.user = host_user()
        self.identity = " ".join(str(folder.resolve()) for folder in settings.toolchain)
        self._program = program
        self._run = run
        self._as_root = os.getuid() == 0
        self._unshare = shutil.which("unshare", path=SYSTEM_PATH) or "unshare"
        # bwrap's own overlays need no root, but the kernel lets no folder of their lower layer be renamed.
        self.may_overlay = self._as_root
        self._path = ":".join([*(f"{folder}/bin" for folder in settings.toolchain), SYSTEM_PATH])
        self._toolchain, self._covered = toolchain_options(settings.toolchain, state_dir)
        self._settings = settings

    async def with_image(self, image: str) -> Launcher:
        raise Refused(
            f"The image {image} cannot be used, since this Machine's sandboxes are bubblewrap's. "
            "Start Docker or Podman and set kind to docker under [sandbox], or name no image for the repository."
        )

    @asynccontextmanager
    async def launch(self, plan: Plan) -> AsyncIterator[Link]:
        async with AsyncExitStack() as stack:
            scratch = unused_name(self._run)
            stack.push_async_callback(delete_tree, scratch)
            # On disk, because a tmpfs would be memory that no limit counts.
            temporary = [Mount(make_writable(scratch / name), at, True) for name, at in TEMPORARY.items()]
            mounting, mounts = self._overlays(plan.mounts, scratch)
            link_end, (reader, writer) = await socket_pair(stack)
            control_end, (info, go_ahead) = await socket_pair(stack)
            # bwrap closes each of the two descriptors separately.
            with link_end, control_end, control_end.dup() as block_end:
                process = await asyncio.create_subprocess_exec(
                    *mounting,
                    self._program,
                    *self._isolation(control_end.fileno(), block_end.fileno()),
                    *self._file_system(temporary, mounts),
                    *self._command(plan),
                    env={"PATH": self._path, **plan.environment},
                    stdin=link_end.fileno(),
                    stdout=link_end.fileno(),
                    stderr=asyncio.subprocess.PIPE,
                    pass_fds=[control_end.fileno(), *([block_end.fileno()] if self._as_root else [])],
                    start_new_session=True,
                )
            first_pid = None
            try:
                with suppress(asyncio.IncompleteReadError):  # bwrap failed, and stderr says why
                    first_pid = json.loads(await info.readuntil(b"}"))["child-pid"]
                    if self._as_root:
                        map_root_and_nobody(first_pid)
                        go_ahead.write(b"\n")
                assert process.stderr
                yield SocketLink(reader, writer, process.stderr)
            finally:
                # The kernel ends a namespace with its first process, and bwrap waits for that.
                if first_pid and process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.kill(first_pid, signal.SIGKILL)
                go_ahead.close()
                with suppress(TimeoutError):
                    async with asyncio.timeout(EXIT_SECONDS):
                        await process.wait()

    def _command(self, plan: Plan) -> list[str]:
        return supervisor_command(
            shutil.which("python3", path="/usr/bin") or "python3",
            self._settings,
            plan,
            (WORKSPACE, HOME, *TEMPORARY.values()),
            become=NOBODY if self._as_root else 0,
            process_cap=self._settings.processes + SPARE_PROCESSES if counts_processes_by_namespace() else 0,
        )

    def _overlays(self, mounts: tuple[Mount, ...], scratch: Path) -> tuple[list[str], list[Mount]]:
        """The command that mounts the overlays, in a namespace that ends with the sandbox, and what to bind then."""
        arguments, binds = [], []
        for mount in mounts:
            if mount.lowers:
                work, merged = (make_writable(unused_name(scratch)) for _ in range(2))
                arguments += [mount.overlay_options(work), str(merged)]
                mount = Mount(merged, mount.target, mount.writable)
            binds.append(mount)
        mounting = [self._unshare, "--mount", "/bin/sh", "-c", MOUNT_OVERLAYS, SYSTEM_PATH, *arguments, "--"]
        return mounting if arguments else [], binds

    def _isolation(self, info_fd: int, block_fd: int) -> list[str]:
        options = ["--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent", "--new-session"]
        options += ["--hostname", HOSTNAME, "--info-fd", str(info_fd), "--cap-drop", "ALL"]
        if self._as_root:
            # Root without capabilities still owns root's files and escapes the process limit,
            # so the supervisor keeps just enough to become another user, and loses that in doing so.
            options += ["--userns-block-fd", str(block_fd)]
            options += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        return options

    def _file_system(self, temporary: list[Mount], mounts: list[Mount]) -> list[str]:
        options = ["--proc", "/proc", "--dev", "/dev"]
        options += [option for mount in temporary for option in bind(mount)]
        options += self._toolchain
        options += [option for mount in mounts for option in bind(mount)]
        options += [option for path in (*self._covered, "/dev", "/") for option in ("--remount-ro", path)]
        return [*options, "--chdir", "/"]


def bind(mount: Mount) -> list[str]:
    # Left to itself, bwrap makes parent folders that only their owner can enter.
    parents = [option for parent in Path(mount.target).parents[-2::-1] for option in ("--dir", str(parent))]
    return [*parents, "--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]


def toolchain_options(extra: tuple[Path, ...], state_dir: Path) -> tuple[list[str], list[str]]:
    """The options that show the host's programs, and the private folders among them that are covered."""
    system = [Path(folder) for folder in SYSTEM_FOLDERS]
    links = [folder for folder in system if folder.is_symlink()]
    etc = [path for pattern in FROM_ETC for path in Path("/etc").glob(pattern)]
    shown = [path for path in (*system, *etc, *extra) if path.exists() and path not in links]
    private = [state_dir, *map(Path, NOT_PROGRAMS)]
    with suppress(RuntimeError):  # a service's user may have no home
        private.append(Path.home())
    private = [path.resolve() for path in private if os.access(path, os.X_OK)]
    covered = {
        path / folder.relative_to(path.resolve())
        for path in shown
        for folder in private
        if folder.is_relative_to(path.resolve())
    }
    steps = [(path, bind(Mount(path, str(path)))) for path in shown]
    steps += [(path, ["--tmpfs", str(path)]) for path in covered]
    steps += [(link, ["--symlink", str(link.readlink()), str(link)]) for link in links]
    steps.sort(key=lambda step: len(step[0].parts))  # the deeper path wins
    return [option for _, options in steps for option in options], [str(path) for path in covered]


async def socket_pair(
    stack: AsyncExitStack,
) -> tuple[socket.socket, tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    ours, theirs = socket.socketpair()
    stack.enter_context(theirs)
    reader, writer = await asyncio.open_unix_connection(sock=ours)
    stack.callback(writer.transport.abort)
    return theirs, (reader, writer)


def map_root_and_nobody(pid: int) -> None:
    for table in ("uid_map", "gid_map"):
        Path(f"/proc/{pid}/{table}").write_text(f"0 0 1\n{NOBODY} {NOBODY} 1\n")


def counts_processes_by_namespace() -> bool:
    """Before Linux 5.14, RLIMIT_NPROC counts all of a user's processes, in every sandbox and outside."""
    return [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [5, 14]
