import asyncio
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

from bot.demo.projects import sample_project
from integrations.standins.model import ModelStandin
from integrations.standins.model.script import Script


@dataclass
class Finished:
    status: int
    output: str

    @property
    def words(self):
        """The output without its frames and line breaks."""
        return " ".join(self.output.replace("│", " ").split())


class Terminal:
    """Runs `hushfix demo` as a user would, in an empty folder and with none of the developer's settings."""

    def __init__(self, folder):
        self.folder, self.temporary = folder / "cwd", folder / "tmp"
        self.folder.mkdir()
        self.temporary.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "TMPDIR": str(self.temporary)}
        self.processes = []

    async def start(self, *arguments, sandbox="bubblewrap"):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", "demo", "--sandbox", sandbox, *arguments),
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    async def run(self, *arguments, typed=(), **options):
        process = await self.start(*arguments, **options)
        output, _ = await process.communicate("".join(f"{line}\n" for line in typed).encode())
        print(output.decode())
        assert b"Traceback" not in output
        return Finished(process.returncode, output.decode())


@pytest.fixture
async def terminal(tmp_path):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    terminal = Terminal(tmp_path)
    yield terminal
    for process in terminal.processes:
        if process.returncode is None:
            process.terminate()
            await process.communicate()


@pytest.fixture
async def model(terminal):
    """The user's own model, named in their .env."""
    async with ModelStandin(Script()) as model:
        (terminal.folder / ".env").write_text(f"OPENAI_API_KEY={model.api_key}\nOPENAI_BASE_URL={model.base_url}\n")
        yield model


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "--initial-branch=trunk")

    def git(self, *arguments):
        settings = ["-c", "user.name=developer", "-c", "user.email=developer@example.com", "-c", "maintenance.auto=0"]
        environment = {"PATH": os.environ["PATH"]}
        subprocess.run(["git", *settings, *arguments], cwd=self.path, env=environment, check=True, capture_output=True)

    def commit(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--message=Add files")

    def every_byte(self):
        paths = self.path.rglob("*")
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "my shop")


@pytest.fixture
def shop(repository):
    repository.commit(sample_project().source)
    return repository
