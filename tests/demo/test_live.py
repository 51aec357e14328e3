import asyncio
import json
import os
import shlex
import subprocess

import pytest

from bot.demo import story
from bot.demo.projects import own_project
from integrations.standins.model import call
from integrations.standins.model.script import id_of

LIVE = ("--live", "--model", "strong")
COMMANDS = ("--setup", "", "--test", "python3 run_tests.py {targets} --junit {report}")


async def test_a_remark_about_your_own_repository_becomes_a_patch(terminal, model, shop):
    model.brain = story.write_script(0, asyncio.Event())
    (shop.path / "README.md").write_text("Not committed.")
    os.utime(shop.path / "AGENTS.md", (1, 1))  # So that a careless `git status` would rewrite the index.
    before = shop.every_byte()
    real = {"SLACK_API_URL": model.url, "GITHUB_API_URL": model.url, "HUSHFIX_HOME": str(terminal.folder / "state")}
    terminal.environment |= real | {"DATABASE_URL": f"sqlite:///{terminal.folder}/real.db"}

    typed = [story.SMALL_TALK, story.COMPLAINT]
    demo = await terminal.run(*LIVE, "--router-model", "light", "--repo", shop.path, *COMMANDS, typed=typed)

    assert demo.status == 0
    assert "uncommitted changes" in demo.words and "triage: it matches no rule" in demo.words
    assert "Pull request #1" in demo.words and "twice 1 test passed" in demo.words
    assert {request.body["model"] for request in model.asked("triage")} == {"light"}
    assert {request.body["model"] for request in model.asked("worker")} == {"strong"}
    assert shop.every_byte() == before
    assert [path.name for path in terminal.folder.iterdir()] == [".env"]

    subprocess.run(shlex.split(demo.output.splitlines()[-1]), check=True)
    assert "subtotal >= FREE_FROM" in (shop.path / "shop/shipping.py").read_text()


async def test_the_default_commands_install_and_test_a_python_project(terminal, model, shop, package_index):
    model.brain = story.write_script(0, asyncio.Event())
    backend = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    shop.commit({"pyproject.toml": f'{backend}[project]\nname = "shop"\nversion = "1"\n'})
    (terminal.folder / "own.toml").write_text(f'[sandbox]\npackage_index = "{package_index.url}/simple"')

    demo = await terminal.run(*LIVE, "--repo", shop.path, "--config", "own.toml", typed=[story.COMPLAINT])

    assert demo.status == 0
    assert "pip install pytest -e ." in demo.words and "twice 1 test passed" in demo.words


@pytest.mark.parametrize("button", ["approve", "reject"])
async def test_you_can_reply_in_the_thread_and_press_a_button(terminal, model, button):
    texts = dict.fromkeys(("title", "problem", "cause", "change", "summary"), "Add CI")
    model.brain.story(
        "set up CI",
        call("report", outcome="question", text="On which branch?"),
        call("write_file", path=".ci/run", text="true\n") + call("submit", tests=[], new_files=[".ci"], **texts),
    )

    typed = ["/approve", "@hushfix set up CI", "/reply on <main> & no other", f"/{button}"]
    demo = await terminal.run(*LIVE, typed=typed)

    assert demo.status == 0
    assert "a small sample shop" in demo.words and "Nothing waits for an approval" in demo.words
    assert "on <main> & no other" in model.asked("worker")[1].news
    assert "Type /approve or /reject" in demo.words
    assert ("Draft pull request #1" in demo.words) == (button == "approve")


async def test_you_can_review_comment_and_merge_and_keep_the_newest_patch(terminal, model, shop):
    texts = dict.fromkeys(("title", "problem", "cause", "change", "summary"), "Lower the fee")

    def lower_again(request):
        replies = [{"message": id_of(request, "lower still"), "text": "Now 290."}]
        edit = call("edit_file", path="shop/shipping.py", old="390", new="290")
        return edit + call("submit", tests=[], replies=replies, **texts)

    model.brain.story(
        "lower the fee",
        call("edit_file", path="shop/shipping.py", old="490", new="390") + call("submit", tests=[], **texts),
        lower_again,
        lambda request: (
            call("answer", message=id_of(request, "in cents?"), text="Yes, cents.") + call("report", outcome="nothing")
        ),
    )
    mistakes = {
        "/review #7 lower": "There is no open pull request #7.",
        "/review shop/shipping.py:1": "Type your words after /review.",
        "/comment nowhere.py:1 why?": "does not change nowhere.py, but shop/shipping.py.",
        "/merge now": "/merge takes only a number",
    }
    review_round = ["/review shop/shipping.py:1 lower still", "/comment #1 in cents?", "/merge", "/merge"]

    typed = ["@hushfix lower the fee", *mistakes, *review_round]
    demo = await terminal.run(*LIVE, "--repo", shop.path, *COMMANDS, typed=typed)

    assert demo.status == 0
    assert all(note in demo.words for note in (*mistakes.values(), "There is no open pull request."))
    assert "replied in the thread on shop/shipping.py:1 · GitHub, pull request #1 Now 290." in demo.words
    assert "t1 answer m" in demo.words and "Hushfix commented · GitHub, pull request #1 Yes, cents." in demo.words
    assert "t1 merged: lower the fee" in demo.words
    subprocess.run(shlex.split(demo.output.splitlines()[-1]), check=True)
    assert "FEE = 290" in (shop.path / "shop/shipping.py").read_text()


async def test_what_people_and_models_write_stays_text(terminal, model):
    model.brain.story("colours", call("report", outcome="answer", text="[red]answer[/oops] :x: \x1b[2J\x9b\x07"))

    demo = await terminal.run(*LIVE, typed=["@hushfix [bold]colours[/nope] \x1b]0;title\x07"])

    assert demo.status == 0
    assert "[bold]colours[/nope]" in demo.output and "[red]answer[/oops] :x:" in demo.output
    assert not set(demo.output) & set("\x1b\x9b\x07")


async def test_a_refused_key_ends_piped_input_with_the_reason(terminal, model):
    terminal.environment["OPENAI_API_KEY"] = "not-the-right-key"

    demo = await terminal.run(*LIVE, typed=["@hushfix hello"])

    assert demo.status == 1
    assert "check OPENAI_API_KEY" in demo.words and "not-the-right-key" not in demo.output


async def test_by_hand_you_are_the_model(terminal):
    folder = terminal.folder / "requests"
    running = asyncio.create_task(terminal.run("--live", "--by-hand", "requests", typed=["@hushfix who is there?"]))
    while not (folder / "001-router.request.txt").exists():
        assert not running.done()
        await asyncio.sleep(0.05)

    (folder / "001-router.answer.json").write_text(json.dumps("A person, typing."))
    demo = await running

    assert "who is there?" in (folder / "001-router.request.txt").read_text()
    assert demo.status == 0 and "A person, typing." in demo.words


@pytest.mark.parametrize(
    ("files", "installed"),
    [
        ({"pyproject.toml": "[project.optional-dependencies]\ndocs = []\ntests = []"}, "pytest -e '.[tests]'"),
        ({"pyproject.toml": '[project]\n[dependency-groups]\ndev = ["a>=1", {x = "y"}]'}, "pytest -e . 'a>=1'"),
        ({"pyproject.toml": "[tool.ruff]", "requirements-dev.txt": ""}, "pytest -r requirements-dev.txt"),
        ({"tests/test_cart.py": ""}, "pytest"),
    ],
)
def test_a_python_project_gets_default_commands_and_is_told_which(repository, files, installed):
    repository.commit(files)

    project = own_project(repository.path, setup=None, test=None)

    assert project.commands.setup == f"python3 -m venv .venv && .venv/bin/pip install {installed}"
    assert all(command in "".join(project.notes) for command in (project.commands.setup, project.commands.test))
