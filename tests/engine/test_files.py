import shutil

import pytest

from engine.domain.errors import Refused
from engine.worker.files import EditFile, Files, ReadFile, WriteFile
from engine.workspace.commands import run, script
from integrations.machines import MachineSettings, open_machine


@pytest.fixture
async def files(tmp_path):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    async with open_machine(MachineSettings(kind="bubblewrap"), tmp_path) as machine:
        yield Files(await machine.open("work"))


async def test_an_edit_keeps_the_encoding_mark_line_ends_and_other_bytes(files):
    await run(files.sandbox, script("cat > a"), 30, b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\r\n")
    assert await files.read(ReadFile(path="a")) == "one\ntwo\ncaf\ufffd"

    await files.edit(EditFile(path="a", old="one\ntwo", new="1\n2"))

    assert (await run(files.sandbox, ["cat", "a"], 30)).output.data == b"\xef\xbb\xbf1\r\n2\r\ncaf\xe9\r\n"


async def test_a_long_file_is_read_in_pages_whatever_its_name(files):
    path, lines = "-n/$(true) 'x'.txt", [f"line {number}" for number in range(2000)]
    await files.write(WriteFile(path=path, text="\n".join(lines) + "\n"))

    *first, hint = (await files.read(ReadFile(path=path))).split("\n")
    assert hint.endswith(f"Read on with line={len(first) + 1}.]")
    assert first + (await files.read(ReadFile(path=path, line=len(first) + 1))).split("\n") == lines


async def test_what_cannot_be_shown_is_refused(files):
    await run(files.sandbox, script("printf 'a\\0b' > binary"), 30)
    for path, reason in (("binary", "not UTF-8 text"), ("/dev/zero", "over 4 MB"), (".", "directory")):
        with pytest.raises(Refused, match=reason):
            await files.read(ReadFile(path=path))


async def test_endless_output_ends_the_command_and_its_start_is_kept(files):
    finished = await run(files.sandbox, script("echo first; yes"), 120)
    assert finished.status is None and "printing over 64 MB" in finished.ending
    assert finished.output.text.startswith("first\n") and len(finished.output.data) < 2**21
