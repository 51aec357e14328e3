"""How files and repositories get into the stand-in."""

import pytest


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def files(repo):
    return (await repo.git("ls-tree", "-r", "--name-only", "HEAD")).split()


@pytest.fixture
async def source(tmp_path, git):
    source = tmp_path / "sources" / "origin"
    await git("init", "--initial-branch=trunk", source)
    for number in "123":
        (source / "count").write_text(number)
        await git("add", "count", cwd=source)
        await git("commit", "-m", number, cwd=source)
    return source


async def test_a_plain_folder_follows_its_own_ignore_file_and_not_the_users(github, tmp_path, monkeypatch):
    home, folder = tmp_path / "home", tmp_path / "project"
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.sh\n")
    (home / ".gitconfig").write_text("this is not a configuration")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_DIR", str(home))
    folder.mkdir()
    for name, text in {".gitignore": "*.log\n", "debug.log": "", "run.sh": "true\n"}.items():
        (folder / name).write_text(text)
    (folder / "run.sh").chmod(0o755)
    before = snapshot(folder)

    repo = await github.add_repo("acme/api", folder, default_branch="develop")
    assert await files(repo) == [".gitignore", "run.sh"]
    assert snapshot(folder) == before

    commit = await repo.commit({"run.sh": "false\n"}, "Edit")
    assert await repo.branches() == {"develop": commit}
    assert await files(repo) == [".gitignore", "run.sh"]
    assert (await repo.git("ls-tree", "develop", "run.sh")).startswith("100755")


async def test_a_repository_gives_its_history_and_not_its_uncommitted_files(github, source, git):
    (source / "scratch").write_text("x")
    before = snapshot(source)
    repo = await github.add_repo("acme/api", source)

    assert snapshot(source) == before
    assert await repo.branches() == {"main": (await git("rev-parse", "HEAD", cwd=source)).stdout.strip()}
    assert await files(repo) == ["count"]


async def test_a_worktree_gives_its_own_head(github, source, git):
    await git("worktree", "add", "--detach", "../older", "HEAD~", cwd=source)
    repo = await github.add_repo("acme/api", source.parent / "older")
    assert (await repo.git("log", "--format=%s")).split() == ["2", "1"]


async def test_a_shallow_clone_is_served_as_a_whole_repository(github, source, git):
    await git("clone", "--depth=2", source.as_uri(), "shallow", cwd=source.parent)
    before = snapshot(source.parent)
    repo = await github.add_repo("acme/api", source.parent / "shallow", private=False)
    assert snapshot(source.parent) == before

    await git("init", "--bare", "mirror")
    await git("-C", "mirror", "fetch", repo.clone_url, "main:main")
    assert (await git("-C", "mirror", "log", "--format=%s", "main")).stdout.split() == ["3", "2"]
    assert await repo.git("show", "main:count") == "3"


async def test_a_file_outside_the_repository_is_refused(repo, tmp_path):
    with pytest.raises(ValueError, match="outside"):
        await repo.commit({str(tmp_path / "elsewhere"): "x"}, "Escape")
    assert not (tmp_path / "elsewhere").exists()
