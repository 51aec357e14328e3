"""A repository's skills: instructions that a Worker is told of at the start, and reads when it needs them."""

import re
from contextlib import suppress

import yaml

from engine.domain import paths
from engine.domain.wording import one_line
from engine.workspace.checkouts import Checkout

_LISTED = 40
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.{0,4000}?)\r?\n---", re.DOTALL)
_DESCRIPTION = re.compile(r"^description:(.*)", re.MULTILINE)


async def listing(checkout: Checkout) -> list[str]:
    """Only those that the team has accepted: someone else's pull request may add or alter one."""
    trusted = checkout.trusted_files
    found = [path for path in trusted if paths.is_skill(path) and checkout.files.get(path) == trusted[path]]
    texts = await checkout.mirror.read_all([trusted[path] for path in found[:_LISTED]])
    lines = [f"- {path}: {one_line(description(text), 300)}" for path, text in zip(found, texts, strict=False)]
    lines += [f"- and {len(found) - _LISTED} more beside these"] * (len(found) > _LISTED)
    heading = "The repository's skills. If one fits your task, read its file first, and follow it:"
    return ["\n".join([heading, *lines])] * bool(lines)


def description(text: str) -> str:
    if not (front := _FRONT_MATTER.match(text)):
        return text.replace("#", "").strip()
    with suppress(yaml.YAMLError, RecursionError):
        fields = yaml.load(front[1], yaml.BaseLoader)
        if isinstance(fields, dict) and isinstance(found := fields.get("description"), str):
            return found
    # A colon in an unquoted sentence is no YAML, but is how many skills are written.
    return "".join(_DESCRIPTION.findall(front[1])[:1]).strip()
