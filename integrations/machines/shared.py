"""The few read-only files that the host puts into every sandbox."""

import compileall
import re
import shutil
from pathlib import Path

from engine.domain.errors import Unavailable
from engine.domain.machine import HOME
from integrations.machines.environment import HOSTNAME
from integrations.machines.launcher import SHARED, Mount, User

CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
GITCONFIG = """\
[user]
name = Hushfix
email = hushfix@localhost
[safe]
directory = *
"""


def write_shared(folder: Path, user: User) -> tuple[Mount, ...]:
    code = folder / "supervisor"
    code.mkdir(parents=True)
    for module in (Path(__file__).parent / "supervisor").glob("*.py"):
        shutil.copyfile(module, code / module.name)
    compileall.compile_dir(code, quiet=2)  # saves time where the sandbox has the same Python

    # Java, PostgreSQL and ssh look their user up, and fail without an entry.
    etc = {
        "passwd": f"worker:x:{user.uid}:{user.gid}::{HOME}:/bin/bash\nroot:x:0:0::/root:/bin/bash\n",
        "group": f"worker:x:{user.gid}:\nroot:x:0:\n",
        "hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
    }
    for name, text in (etc | {"gitconfig": GITCONFIG}).items():
        (folder / name).write_text(text)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return Mount(folder, SHARED), *(Mount(folder / name, f"/etc/{name}") for name in etc)


def write_bundle(bundle: Path, system: bytes, extra: Path) -> None:
    """Copies certificates only: a PEM file may hold a private key too."""
    try:
        added = CERTIFICATE.findall(extra.read_bytes())
    except OSError as error:
        raise Unavailable(f"certificates under [sandbox] cannot be read: {error}") from error
    if not added:
        raise Unavailable(f"certificates under [sandbox] names {extra}, which holds no PEM certificate.")
    bundle.write_bytes(b"\n".join([*CERTIFICATE.findall(system), *added, b""]))
    bundle.chmod(0o644)
