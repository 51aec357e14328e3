import asyncio
import hashlib
import random
import tracemalloc

import pytest
import pytest_asyncio

from engine.domain.errors import Unavailable
from tests.machines.helpers import Sleepers, shell, succeed, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(loop_scope="module")
async def sandbox(shared_machine):
    sandbox = await shared_machine.open("work")
    yield sandbox
    await sandbox.close()
    await shared_machine.remove("work")


async def test_a_command_gives_its_status_and_both_outputs_in_order(any_machine):
    async with any_machine() as machine:
        sandbox = await machine.open("work")
        assert await shell(sandbox, "pwd; echo b >&2; echo c >/dev/stdout; exit 3") == (3, "/workspace\nb\nc\n")
        assert await shell(sandbox, "kill -TERM $$") == (143, "")
        assert await shell(sandbox, "yes | head -1") == (0, "y\n")
        assert await succeed(sandbox, "cat; echo after-eof") == "after-eof"


async def test_a_command_that_cannot_start_says_why(sandbox):
    for argv, status, reason in [
        (["no-such-program"], 127, b"no-such-program: command not found"),
        (["/etc/passwd"], 126, b"Permission denied"),
        (["echo", "x" * 3_000_000], 126, b"too long"),
        (["echo", "a\0b"], 126, b"NUL"),
        ([], 126, b"needs a program"),
    ]:
        output = bytearray()
        assert await sandbox.exec(argv, output.extend) == status
        assert reason in output


async def test_git_commits_and_logs_with_no_person_present(sandbox):
    script = "git init -q; for i in $(seq 60); do git commit -qm $i --allow-empty; done; git log"
    assert (await succeed(sandbox, script)).count("Author: Hushfix") == 60


async def test_what_a_command_leaves_behind_lives_until_close(sandbox):
    sleepers = Sleepers()
    chatter = "while sleep 0.01; do echo unheard && echo >>/tmp/beats; done"
    await succeed(sandbox, f"setsid {sleepers.command} & ({chatter}) &")
    await succeed(sandbox, "python3 -m http.server --bind 127.0.0.1 8000 &")
    await succeed(sandbox, "until [ $(cat /tmp/beats | wc -l) -gt 5 ]; do sleep 0.01; done")
    await succeed(sandbox, "until (: </dev/tcp/127.0.0.1/8000); do sleep 0.02; done")
    fetch = "import urllib.request as u; print(u.urlopen('http://localhost:8000').status)"
    assert await succeed(sandbox, f'python3 -c "{fetch}"') == "200"
    assert sleepers.count() == 1

    await sandbox.close()

    assert sleepers.count() == 0
    with pytest.raises(Unavailable, match="closed"):
        await shell(sandbox, "true")


async def test_cancelling_kills_every_descendant_and_nothing_else(sandbox):
    bystander, doomed, output = Sleepers(), Sleepers(), bytearray()
    await succeed(sandbox, f"{bystander.command} &")
    script = f"echo kept; trap '' TERM; {doomed.command} & (setsid {doomed.command} &); while :; do :; done"
    running = asyncio.create_task(sandbox.exec(["bash", "-c", script], output.extend))
    await until(lambda: doomed.count() == 2 and output)

    running.cancel()

    with pytest.raises(asyncio.CancelledError):
        await running
    assert (doomed.count(), bystander.count(), output) == (0, 1, b"kept\n")


async def test_a_command_cancelled_as_it_starts_is_killed_too(sandbox):
    sleepers = Sleepers()
    for steps in range(1, 20):
        running = asyncio.create_task(sandbox.exec(sleepers.command.split(), print))
        for _ in range(steps):
            await asyncio.sleep(0)
        running.cancel()
        await asyncio.wait([running])
    assert await succeed(sandbox, "echo alive") == "alive"
    assert sleepers.count() == 0


async def test_closing_fails_a_running_command(sandbox):
    sleepers = Sleepers()
    running = asyncio.create_task(shell(sandbox, sleepers.command))
    await until(sleepers.count)
    await sandbox.close()
    with pytest.raises(Unavailable):
        await running


async def test_large_binary_streams_pass_unchanged_in_little_memory(sandbox):
    sent, received = hashlib.sha256(), hashlib.sha256()
    block = random.Random(0).randbytes(1_000_003)

    async def pack():
        for number in range(150):
            for chunk in (b"\x10", b"\x11", block[number:]):  # the first two are Docker's keys to detach
                sent.update(chunk)
                yield chunk

    tracemalloc.start()
    try:
        assert await sandbox.exec(["cat"], received.update, pack()) == 0
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert received.digest() == sent.digest()
    assert peak < 20 * 2**20


async def test_a_flood_and_an_unread_input_hold_up_no_other_command(sandbox):
    flooding = asyncio.Event()
    flood = asyncio.create_task(sandbox.exec(["yes"], lambda _: flooding.set(), bytes(20_000_000)))
    await flooding.wait()

    answers = await asyncio.gather(*(succeed(sandbox, "cat", b"%d" % number) for number in range(20)))

    assert answers == [str(number) for number in range(20)]
    assert await succeed(sandbox, "head -c 2", b"x" * 20_000_000) == "xx"
    assert not flood.done()
    flood.cancel()
    await asyncio.wait([flood])


async def test_a_failure_on_the_callers_side_kills_the_command(sandbox):
    async def broken_input():
        yield b"half"
        raise LookupError

    def broken_output(_):
        raise LookupError

    with pytest.raises(LookupError):
        await shell(sandbox, "cat; touch finished", broken_input())
    sleepers = Sleepers()
    with pytest.raises(LookupError):
        await sandbox.exec(["bash", "-c", f"echo; {sleepers.command}"], broken_output)
    assert await succeed(sandbox, "ls") == ""
    assert sleepers.count() == 0


async def test_the_sandbox_survives_a_command_that_kills_all_it_can(sandbox):
    await shell(sandbox, "kill -INT 1; kill -TERM 1; kill -KILL 1; kill -KILL -1")
    assert await succeed(sandbox, "echo alive") == "alive"
