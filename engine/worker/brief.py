"""What a Worker is told of its repository at the start."""

from collections import Counter
from collections.abc import Collection

from engine.agent import prompts
from engine.domain.work import Mandate, Ticket
from engine.worker.branch import Subject
from engine.workspace.workspaces import Checkout

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_INSTRUCTION_CHARACTERS = 12_000
_LISTED = 80


async def write_brief(ticket: Ticket, mandate: Mandate, checkout: Checkout, subject: Subject | None) -> str:
    path = next((name for name in _INSTRUCTION_FILES if name in checkout.trusted_files), None)
    instructions = await checkout.mirror.read(checkout.trusted_files[path]) if path else ""
    if len(instructions) > _INSTRUCTION_CHARACTERS:
        instructions = f"{instructions[:_INSTRUCTION_CHARACTERS]}\n[cut; read_file has the rest]"
    return prompts.render(
        __file__,
        "brief.md",
        ticket=ticket,
        subject=subject,
        base=checkout.base,
        test=checkout.repo.test.replace("{targets}", "<tests>").replace("{report}", "/tmp/report.xml"),
        setup=checkout.repo.setup,
        hosts=mandate.hosts,
        files=overview(checkout.files),
        instructions=instructions,
        instructions_path=path,
    )


def overview(paths: Collection[str]) -> str:
    """The tree, to the greatest depth that keeps it short."""
    for depth in (99, 4, 3, 2, 1):
        entries = Counter(
            "/".join(parts[:depth]) + "/" * (len(parts) > depth) for parts in (path.split("/") for path in paths)
        )
        if len(entries) <= _LISTED:
            break
    names = [f"{name} ({count})" if name.endswith("/") else name for name, count in entries.items()]
    return ", ".join(names[:_LISTED]) + (f", and {len(names) - _LISTED} more" if len(names) > _LISTED else "")
