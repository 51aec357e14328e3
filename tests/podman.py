"""A private Podman service, with an image that is made once by debootstrap and kept under .cache/."""

import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

CACHE = Path(__file__).parent.parent / ".cache" / "podman"
SUITE = "bookworm"
PACKAGES = "python3,python3-venv,git"
IMAGE = f"localhost/hushfix-test:{SUITE}-{PACKAGES.replace(',', '-')}"
CONFIGURATION = """\
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
[containers]
netns = "host"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
"""


@dataclass(frozen=True)
class Podman:
    host: str
    image: str
    command: list[str]
    environment: dict[str, str]

    def run(self, *arguments, **options):
        """Run the podman command on this service's storage, and return its output."""
        done = subprocess.run(
            [*self.command, *arguments], env=self.environment, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


def root_archive():
    archive = CACHE / f"{IMAGE.rpartition(':')[2]}.tar"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            with tempfile.TemporaryDirectory() as folder:
                root, draft = Path(folder) / "root", archive.with_suffix(".draft")
                # In its own mount namespace, so that an interrupted run leaves nothing mounted.
                debootstrap = ["unshare", "--mount", "debootstrap", "--variant=minbase"]
                subprocess.run([*debootstrap, f"--include={PACKAGES}", SUITE, root], check=True)
                bulk = ["./var/cache/apt/*", "./var/lib/apt/lists/*", "./usr/share/locale/*", "./dev/*"]
                excluded = [f"--exclude={pattern}" for pattern in bulk]
                subprocess.run(["tar", "-cf", draft, *excluded, "-C", root, "."], check=True)
                draft.rename(archive)
    return archive


def image_store():
    """Importing takes seconds, so it is done once, into a store that every service only reads."""
    archive = root_archive()
    store = archive.with_suffix(".store")
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not store.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as draft, tempfile.TemporaryDirectory(dir="/tmp") as folder:
                root = Path(draft) / "root"
                places = [f"--root={root}", f"--runroot={folder}/run", f"--tmpdir={folder}/tmp"]
                importing = ["podman", *places, "--events-backend=none", "--cgroup-manager=cgroupfs", "import", "-q"]
                subprocess.run(["unshare", "--mount", *importing, archive, IMAGE], check=True)
                root.rename(store)
    return store


def wait_until_listening(path, service):
    while True:
        assert service.poll() is None, (path.parent / "log").read_text()
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(path)) == 0:
                return
        time.sleep(0.02)


def lacking():
    """Why Podman cannot be started here, if it cannot."""
    if missing := [program for program in ("podman", "runc", "debootstrap") if not shutil.which(program)]:
        return f"container tests need {', '.join(missing)}"
    return "container tests need root, for debootstrap and Podman" if os.getuid() else None


@pytest.fixture(scope="session")
def podman():
    if reason := lacking():
        pytest.skip(reason)
    with running_podman() as engine:
        yield engine


@contextmanager
def running_podman():
    store = image_store()
    # Not under tmp_path: a socket's path holds 107 bytes, and Podman's run folder 50.
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o711)
        (folder / "containers.conf").write_text(CONFIGURATION)
        places = [f"--{part}={folder / part}" for part in ("root", "runroot", "tmpdir")]
        engine = Podman(
            host=f"unix://{folder}/api.sock",
            image=IMAGE,
            command=["podman", *places, f"--storage-opt=.imagestore={store}"],
            environment={"PATH": os.environ["PATH"], "CONTAINERS_CONF": str(folder / "containers.conf")},
        )
        if not engine.run("images", "--quiet"):  # .cache/ and /tmp call for different storage drivers
            engine.run("import", root_archive(), IMAGE)
        # With no network of its own, the service pulls nothing and adds no bridge to the host.
        serve = ["unshare", "--net", *engine.command, "system", "service", "--time=0", engine.host]
        # In its own folder, since conmon leaves a file named oom where it runs.
        with (folder / "log").open("w") as log:
            service = subprocess.Popen(serve, env=engine.environment, cwd=folder, stderr=log)
        try:
            wait_until_listening(folder / "api.sock", service)
            yield engine
        finally:
            engine.run("rm", "--all", "--force", "--time=0")
            service.terminate()
            service.wait()
            subprocess.run(["umount", "--quiet", "--lazy", folder / "root" / "overlay"], check=False)
