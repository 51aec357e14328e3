"""Prompts are templates beside the role that uses them, and fail on an unknown variable."""

from functools import cache
from pathlib import Path

import jinja2

_environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)


@cache
def _template(path: Path) -> jinja2.Template:
    return _environment.from_string(path.read_text(encoding="utf-8"))


def render(beside: str, name: str, /, **values: object) -> str:
    return _template(Path(beside).with_name(name)).render(values).strip()


def with_instructions(prompt: str, instructions: str) -> str:
    return f"{prompt}\n\nYour team's admins add:\n{instructions}" if instructions else prompt
