import asyncio
import os
import re
import shutil
import signal
import subprocess

import pytest

STORY = [
    "The model is scripted",
    "ramen at noon? decision triage: it matches no rule, so Hushfix says nothing",
    "accepted in silence, t1",
    "Pull request #1",
    "with only the test files 1 test failed",
    "twice 1 test passed",
    "AssertionError: 490 != 0",
    "+ return 0 if subtotal >= FREE_FROM else FEE",
    "/acme/shop/pull/1 (1 test failed before and now passes)",
    "dropped: SAVE10 may take off too much Could not reproduce",
    "Two mentions",
    "Pull request #2",
    "/acme/shop/pull/2",
    "reviewer requested changes · GitHub, pull request #2",
    "commented on shop/receipt.py:2",
    "delivered by code to t",
    "submit Put a refund's minus before the dollar sign",
    "Pull request #2, updated",
    "twice 2 tests passed",
    "abs(cents)",
    "Hushfix replied in the thread on shop/receipt.py:2 · GitHub, pull request #2 Done, with a test",
    "merged into main",
    "merged: Receipts drop a trailing zero",
    "no Router call and no Slack message",
]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
async def test_without_a_terminal_it_prints_the_story(terminal, sandbox, request):
    options = []
    if sandbox == "docker":
        podman = request.getfixturevalue("podman")
        (terminal.folder / "own.toml").write_text(f'[sandbox]\ndocker_host="{podman.host}"\nimage="{podman.image}"')
        options = ["--config", "own.toml"]

    demo = await terminal.run(*options, sandbox=sandbox)

    assert demo.status == 0
    rest = demo.words
    for event in STORY:
        assert event in rest
        rest = rest.partition(event)[2]
    replies = re.findall(r"(?m)^Hushfix +in (?:the thread of “(.{12}))?", demo.output)
    assert sorted(replies) == ["@Hushfix are", "@Hushfix rec", "ugh, another"]
    assert re.findall(r"t[34] (working|completed|needs review):", demo.words)[:2] == ["working", "working"]
    assert demo.words.count("Pull request #2") == 2
    assert "\x1b" not in demo.output
    assert list(terminal.temporary.iterdir()) == []


async def test_a_story_that_goes_wrong_fails_with_the_log(terminal, toolchain):
    (toolchain / "broken" / "bin").mkdir(parents=True)
    shutil.copy("/bin/false", toolchain / "broken" / "bin" / "python3")
    (terminal.folder / "own.toml").write_text(f'[sandbox]\ntoolchain = ["{toolchain}/broken"]')

    demo = await terminal.run("--config", "own.toml")

    assert demo.status == 1
    assert "did not go as told: no proven pull request was opened" in demo.output
    assert "Hushfix is ready" in demo.output


async def test_without_a_sandbox_it_says_how_to_get_one(terminal):
    (terminal.folder / "git").symlink_to(shutil.which("git"))
    terminal.environment["PATH"] = str(terminal.folder)

    demo = await terminal.run()

    assert demo.status == 1
    assert "apt install bubblewrap" in demo.output


async def test_ctrl_c_leaves_no_process_and_no_file(terminal):
    process = await terminal.start()
    await process.stdout.readuntil(b"working: Shipping")

    os.killpg(process.pid, signal.SIGINT)
    output, _ = await asyncio.wait_for(process.communicate(), 60)

    assert process.returncode == 130 and b"Traceback" not in output
    assert list(terminal.temporary.iterdir()) == []
    # A killed orphan stays listed, as a zombie, until init gets round to it.
    states = subprocess.run(["ps", "-o", "stat=", "-g", str(process.pid)], capture_output=True, text=True).stdout
    assert [state for state in states.split() if not state.startswith("Z")] == []
