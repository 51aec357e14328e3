"""Steps for stories in which Machines join the real service."""

import re
import subprocess

from integrations.standins.model import call
from tests.machines.joined import own_folder

PUBLIC_URL = "https://hushfix.example.com"


def let_machines_join(team, **table):
    team.world.config["machines"] = {"url": PUBLIC_URL, "grace_seconds": 0} | table


def code_in(text):
    assert f"hushfix machine join {PUBLIC_URL} --code" in text
    return re.search(r"--code (\S+)", text)[1]


async def code_for_pool(team, name):
    status, output = await team.run("machine", "invite", name)
    assert status == 0, output
    return code_in(output)


async def code_for_computer(team, person):
    await team.reply_to(await team.mention("pair my computer", sender=person))
    await team.quiet()
    return code_in(team.told(person)[-1].text)


def clone_of(repo, folder, changes):
    subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", repo.path, folder], check=True)
    for path, text in changes.items():
        (folder / path).write_text(text)
    return own_folder(folder)


def move(machine, **more):
    return call("move", machine=machine, **more)


def results(team, title):
    """What the Worker of that Ticket was told at each step."""
    asked = [request for request in team.model.asked("worker") if f": {title}\n" in request.text]
    return [request.news for request in asked]
