"""What a Worker is told of its repository at the start."""

from collections import Counter
from collections.abc import Collection

from engine.agent import prompts
from engine.agent.cards import Cards
from engine.domain.audience import PUBLIC
from engine.domain.work import Ticket
from engine.memory import facts
from engine.proof.commands import how_to_test
from engine.store import memories
from engine.store.database import Reader
from engine.worker import skills
from engine.worker.branch import Subject
from engine.workspace import stored_elsewhere
from engine.workspace.checkouts import Checkout

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_INSTRUCTION_CHARACTERS = 12_000
_LISTED = 80
_FACTS, _FACT_CHARACTERS = 60, 8000


async def write_brief(
    reader: Reader, cards: Cards, ticket: Ticket, reach: list[str], checkout: Checkout, subject: Subject | None
) -> list[str]:
    cards.note(f"t{ticket.id}", PUBLIC)  # Its title. What its own Audience hides has been counted from the start.
    brief = prompts.render(
        __file__,
        "brief.md",
        ticket=ticket,
        subject=subject,
        base=checkout.base,
        tests=how_to_test(checkout.repo),
        setup=checkout.repo.setup,
        reach=[*reach, *filter(None, [await stored_elsewhere.describe(checkout)])],
        files=overview(checkout.files),
    )
    parts = [brief, *await house_rules(checkout)]
    return [*map(cards.services.redact, parts), *await _remembered(reader, cards, ticket.repo)]


async def house_rules(checkout: Checkout) -> list[str]:
    files = checkout.trusted_files
    path = next((name for name in _INSTRUCTION_FILES if name in files), None)
    instructions = await checkout.mirror.read(files[path]) if path else ""
    if (target := instructions.strip().removeprefix("@").removeprefix("./")) in files:  # A symlink, or an import.
        path, instructions = target, await checkout.mirror.read(files[target])
    if len(instructions) > _INSTRUCTION_CHARACTERS:
        instructions = f"{instructions[:_INSTRUCTION_CHARACTERS]}\n[cut; read_file has the rest]"
    return [*[f"The repository's {path}:\n{instructions}"] * bool(instructions), *await skills.listing(checkout)]


async def _remembered(reader: Reader, cards: Cards, repo: str) -> list[str]:
    found = await memories.about(reader, cards.viewer, repo, _FACTS)
    if not (shown := facts.within(found, _FACT_CHARACTERS)):
        return []
    heading = "What the team has said about this repository, the newest first. Keep to it where it applies:"
    more = ['There are older ones: search with kind="memory".'] * (len(shown) < len(found) or len(found) == _FACTS)
    return ["\n".join([heading, *map(cards.fact, shown), *more])]


def overview(paths: Collection[str]) -> str:
    """The tree, to the greatest depth that keeps it short."""
    entries = Counter(path[: path.find("/") + 1 or None] for path in paths)
    for depth in (2, 3, 4, 99):
        if len(entries) > _LISTED:
            break
        deeper = Counter(
            "/".join(parts[:depth]) + "/" * (len(parts) > depth) for parts in (path.split("/") for path in paths)
        )
        if len(deeper) > _LISTED:
            break
        entries = deeper
    names = [f"{name} ({count})" if name.endswith("/") else name for name, count in entries.items()]
    return ", ".join(names[:_LISTED]) + (f", and {len(names) - _LISTED} more" if len(names) > _LISTED else "")
