"""The real git against the stand-in, with the Remote that the Forge gives."""

import random
from dataclasses import replace

import pytest

from engine.domain.forge import Remote

WORKFLOW = ".github/workflows/ci.yml"


@pytest.fixture
def clone(tmp_path):
    return tmp_path / "clone"


@pytest.fixture
def push(git, clone):
    """Commits files in a clone, and pushes them to the branch `work`."""

    async def push(remote, files, check=True):
        if not clone.exists():
            await git("clone", remote.url, clone, remote=remote)
        for name, content in files.items():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            (clone / name).write_bytes(content)
        await git("add", "--all", cwd=clone)
        await git("commit", "--allow-empty", "-m", "Work", cwd=clone)
        return await git("push", "origin", "HEAD:refs/heads/work", remote=remote, cwd=clone, check=check)

    return push


async def test_a_pushed_branch_becomes_a_pull_request_and_is_merged(forge, repo, push):
    await push(await forge.remote("acme/api"), {"new.txt": b"new\n"})
    await forge.open_pull("acme/api", branch="work", base="main", title="T", body="B", draft=False)
    await repo.commit({"README.md": "moved on\n"}, "Meanwhile")
    await repo.merge(repo.pulls[0])

    assert await repo.git("show", "main:new.txt", "main:README.md") == "new\nmoved on\n"
    assert (await forge.find_pull("acme/api", "work")).state == "merged"


@pytest.mark.parametrize("version", ["0", "2"])
async def test_both_protocol_versions_are_spoken(token_forge, repo, git, clone, version):
    remote = await token_forge.remote("acme/api")
    command = ["-c", f"protocol.version={version}", "clone", remote.url, clone]
    done = await git(*command, remote=remote, env={"GIT_TRACE_PACKET": "1"})
    assert ("< version 2" in done.stderr) == (version == "2")
    assert (clone / "README.md").read_text() == "hello\n"


async def test_large_requests_arrive_gzipped_and_chunked(token_forge, repo, git, clone):
    remote = await token_forge.remote("acme/api")
    trace = {"GIT_TRACE_CURL": "1", "GIT_TRACE_CURL_NO_DATA": "1"}
    for number in range(30):
        await repo.git("branch", f"branch-{number}", "fix")
    assert "Content-Encoding: gzip" in (await git("clone", remote.url, clone, remote=remote, env=trace)).stderr

    (clone / "noise").write_bytes(random.Random(0).randbytes(1_500_000))
    await git("add", "noise", cwd=clone)
    await git("commit", "-m", "Noise", cwd=clone)
    assert "Transfer-Encoding: chunked" in (await git("push", remote=remote, cwd=clone, env=trace)).stderr
    assert await repo.git("cat-file", "-s", "main:noise") == "1500000\n"


async def test_only_a_public_repository_is_read_without_a_token_and_none_is_written(github, repo, git, push):
    assert (await git("ls-remote", repo.clone_url, check=False)).returncode
    repo.private = False
    assert "refs/heads/fix" in (await git("ls-remote", repo.clone_url)).stdout

    assert (await git("clone", repo.clone_url, "open")).returncode == 0
    denied = await git("-C", "open", "push", "origin", "HEAD:refs/heads/work", check=False)
    assert "could not read Username" in denied.stderr
    bearer = Remote(repo.clone_url, f"Bearer {github.token}")
    assert (await git("ls-remote", bearer.url, remote=bearer, check=False)).returncode


async def test_a_read_only_token_cannot_push(github, token_forge, repo, push):
    github.access.personal.permissions["contents"] = "read"
    done = await push(await token_forge.remote("acme/api"), {}, check=False)
    assert "403" in done.stderr
    assert "work" not in await repo.branches()


async def test_an_apps_remote_opens_one_repository_only(github, app_forge, repo, git):
    other = await github.add_repo("acme/secrets", {"key": "1"})
    remote = replace(await app_forge.remote("acme/api"), url=other.clone_url)
    assert "Repository not found" in (await git("ls-remote", remote.url, remote=remote, check=False)).stderr


async def test_a_push_after_the_token_expired_works_with_a_new_remote(github, app_forge, repo, push):
    old = await app_forge.remote("acme/api")
    await push(old, {"a": b"1"})
    github.expire_tokens()
    assert (await push(old, {"a": b"2"}, check=False)).returncode

    await push(await app_forge.remote("acme/api"), {})
    assert await repo.git("show", "work:a") == "2"


async def test_workflows_are_not_pushed_without_the_permission(forge, repo, push):
    done = await push(await forge.remote("acme/api"), {WORKFLOW: b"on: push\n"}, check=False)
    assert f"to create or update workflow `{WORKFLOW}` without" in done.stderr
    assert "work" not in await repo.branches()


async def test_workflows_are_pushed_with_the_permission(github, forge, repo, push):
    github.access.app_permissions["workflows"] = github.access.personal.permissions["workflows"] = "write"
    await push(await forge.remote("acme/api"), {WORKFLOW: b"on: push\n"})
    assert await repo.git("show", f"work:{WORKFLOW}") == "on: push\n"


async def test_the_bases_workflows_matter_only_when_merged_in(app_forge, repo, git, push, clone):
    await repo.commit({WORKFLOW: "on: push\n"}, "Add CI")
    remote = await app_forge.remote("acme/api")
    await push(remote, {"a": b"1"})

    await repo.commit({WORKFLOW: "on: pull_request\n"}, "Change CI")
    await git("pull", "--no-rebase", "origin", "main", remote=remote, cwd=clone)
    assert "refusing to allow a GitHub App" in (await push(remote, {}, check=False)).stderr


@pytest.mark.parametrize(
    ("how", "size", "lands"), [(502, 1, False), ("lost_answer", 1, True), ("lost_answer", 1_500_000, True)]
)
async def test_a_push_can_be_made_to_fail(github, token_forge, repo, push, how, size, lands):
    remote = await token_forge.remote("acme/api")
    github.fail("POST", "/git-receive-pack", how)
    done = await push(remote, {"noise": random.Random(0).randbytes(size)}, check=False)

    assert done.returncode
    assert "rejected" not in done.stderr
    assert ("work" in await repo.branches()) == lands
    await push(remote, {})


async def test_deleting_a_branch_closes_its_pull_request(token_forge, repo, git, clone):
    pull = repo.open_pull("fix")
    remote = await token_forge.remote("acme/api")
    await git("clone", remote.url, clone, remote=remote)
    await git("push", "origin", ":fix", remote=remote, cwd=clone)
    assert pull.state == "closed"
