"""The `[sandbox]` table alone, for commands that run without the service's settings."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from bot.problems import describe
from engine.domain.errors import Refused
from integrations.machines.settings import MachineSettings


def read_sandbox_table(path: Path) -> MachineSettings | None:
    """None if there is none. Any other table is ignored, so the file may be a real hushfix.toml."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("sandbox")
        return None if table is None else MachineSettings.model_validate(table)
    except ValidationError as error:
        problems = "".join(f"\n  sandbox.{problem}" for problem in describe(error, MachineSettings))
        raise Refused(f"{path} needs mending:{problems}") from error
    except (OSError, ValueError) as error:
        raise Refused(f"{path} cannot be read as TOML: {error}") from error
