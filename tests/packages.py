"""Other people's packages that the scenarios work on. pip downloads them once, into .cache/."""

import fcntl
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from aiohttp import web

from integrations.standins.server import LoopbackServer

CACHE = Path(__file__).parent.parent / ".cache" / "packages"
_HUMANIZE_NEEDS = ["freezegun==1.5.1", "hatchling==1.27.0", "hatch-vcs==0.4.0", "editables==0.5"]
DOWNLOADS = {
    "pytest": ["--only-binary=:all:", "pytest==8.3.5"],
    "humanize": ["--no-deps", "--no-binary=humanize", "humanize==4.12.2"],
    "humanize-needs": ["--only-binary=:all:", "pytest==8.3.5", *_HUMANIZE_NEEDS],
}


def download(name):
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = folder.with_name(f"{name}-draft")
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", draft]
            subprocess.run([*pip, *DOWNLOADS[name]], check=True)
            draft.rename(folder)
    return sorted(folder.iterdir())


@pytest.fixture(scope="session")
def humanize(tmp_path_factory):
    """The source archive of humanize 4.12.2, unpacked."""
    (archive,) = download("humanize")
    folder = tmp_path_factory.mktemp("humanize")
    with tarfile.open(archive) as unpacked:
        unpacked.extraction_filter = getattr(tarfile, "data_filter", None)
        unpacked.extractall(folder)
    return folder / "humanize-4.12.2"


@pytest.fixture(scope="session")
def toolchain():
    """A folder with bin/pytest, for sandboxes whose scenario is not about `setup`."""
    with tempfile.TemporaryDirectory(prefix="toolchain-", dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for wheel in download("pytest"):
            zipfile.ZipFile(wheel).extractall(folder / "lib")
        subprocess.run(["/usr/bin/python3", "-m", "compileall", "-q", folder / "lib"], check=True)
        program = folder / "bin" / "pytest"
        program.parent.mkdir()
        program.write_text(f'#!/bin/sh\nPYTHONPATH={folder}/lib exec python3 -B -m pytest "$@"\n')
        program.chmod(0o755)
        yield folder


class PackageIndex(LoopbackServer):
    def __init__(self, wheels):
        super().__init__()
        self.wheels = {wheel.name: wheel for wheel in wheels}
        self.downloads = []
        self.app.router.add_get("/simple/{project}/", self._list)
        self.app.router.add_get("/files/{name}", self._file)

    async def _list(self, request):
        project = re.sub(r"[-_.]+", "_", request.match_info["project"]).lower()
        names = [name for name in self.wheels if name.partition("-")[0].lower() == project]
        return web.Response(text="".join(f'<a href="/files/{n}">{n}</a>' for n in names), content_type="text/html")

    async def _file(self, request):
        self.downloads.append(request.match_info["name"])
        return web.FileResponse(self.wheels[request.match_info["name"]])


@pytest.fixture
async def package_index():
    """An index on loopback with all that humanize needs to be built and tested."""
    async with PackageIndex(download("humanize-needs")) as index:
        yield index
