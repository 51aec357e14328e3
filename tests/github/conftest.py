import asyncio
import os
import subprocess
from contextlib import asynccontextmanager

import pytest

from integrations.github.credentials import AppKey, Token
from integrations.github.forge import GitHubForge
from integrations.github.source import GitHubSource
from integrations.github.watching import watch
from integrations.standins.github import GitHubStandin
from integrations.standins.server import LoopbackServer
from tests.github.canned import CannedServer
from tests.github.recording import Recording


@pytest.fixture
def github_middlewares():
    """Override to watch or disturb the stand-in's traffic."""
    return []


@pytest.fixture
async def github(tmp_path, github_middlewares):
    standin = GitHubStandin(tmp_path / "github")
    standin.app.middlewares[:0] = github_middlewares
    async with standin:
        yield standin


@pytest.fixture
async def repo(github):
    """A private repository whose branch `fix` is one commit ahead of `main`."""
    repo = await github.add_repo("acme/api", {"README.md": "hello\n"})
    await repo.commit({"fix.txt": "fixed\n"}, "Fix it", branch="fix")
    return repo


@pytest.fixture
async def canned():
    async with CannedServer() as server:
        yield server


@pytest.fixture
def connect():
    forges = []

    def connect(credential, api_url, **options):
        forges.append(GitHubForge(credential, api_url, **options))
        return forges[-1]

    yield connect
    for forge in forges:
        forge.close()


@pytest.fixture
def token_forge(github, connect):
    return connect(Token(github.token), github.api_url)


@pytest.fixture
def app_forge(github, connect):
    return connect(AppKey(github.app_id, github.private_key), github.api_url)


@pytest.fixture(params=["token", "app"])
def forge(request, github, connect):
    credential = Token(github.token) if request.param == "token" else AppKey(github.app_id, github.private_key)
    return connect(credential, github.api_url)


@pytest.fixture
def open_pull():
    def open_pull(forge, repo="acme/api", **changes):
        usual = {"branch": "fix", "base": "main", "title": "Fix it", "body": "Because.", "draft": False}
        return forge.open_pull(repo, **usual | changes)

    return open_pull


@pytest.fixture
def heard():
    return Recording()


@pytest.fixture
def watching(github, token_forge, heard):
    """Polls quickly, or else only once and then listens to the stand-in's webhooks."""

    @asynccontextmanager
    async def watching(*repos, forge=token_forge, into=heard, webhook=False, first_start=False, base=None):
        source = GitHubSource(forge, dict.fromkeys(repos or ["acme/api"], base))
        if not first_start:
            into.started_earlier(*source.repos)
        seconds, secret = (3600, github.webhook_secret) if webhook else (0.05, None)
        async with watch(source, into, into, seconds, secret) as watcher:
            server = LoopbackServer()
            watcher.add_routes(server.app)
            async with server:
                if webhook:
                    github.webhook_url = f"{server.url}/github/webhook"
                yield source

    return watching


@pytest.fixture
def git(tmp_path):
    """Runs the real git, as a client with no configuration of its own."""

    async def git(*arguments, remote=None, cwd=tmp_path, check=True, env=None):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        if remote:
            settings += ["-c", f"http.extraHeader=Authorization: {remote.authorization}"]
        isolated = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
        done = await asyncio.to_thread(
            subprocess.run,
            ["git", *settings, *arguments],
            cwd=cwd,
            env=isolated | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
        )
        assert not (check and done.returncode), done.stderr
        return done

    return git
