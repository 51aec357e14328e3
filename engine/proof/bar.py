"""The bar that work nobody asked for must clear, beyond proof."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from engine.agent import prompts
from engine.agent.asking import ask_once
from engine.domain import paths
from engine.domain.errors import Refused
from engine.domain.wording import one_line
from engine.proof.loosening import first_loosening
from engine.services import Services
from engine.workspace.checkouts import Checkout
from engine.workspace.mirror import Change

_ORDINARY_MODES = ("100644", "100755", "000000")
_CHARACTERS_PER_LINE = 300


async def check_diff(services: Services, checkout: Checkout, head: str, changes: Sequence[Change]) -> None:
    """Raises `Refused` with what the Worker has to undo."""
    limit = services.limits.silent_lines
    if protected := [change.path for change in changes if paths.is_protected(change.path, checkout.repo)]:
        raise Refused(f"work that nobody asked for may not change {', '.join(protected[:10])}. Undo that, or give up.")
    if odd := [change.path for change in changes if change.lines is None or change.mode not in _ORDINARY_MODES]:
        raise Refused(f"work that nobody asked for may change only text files, unlike {', '.join(odd[:10])}.")
    lines = sum(change.lines or 0 for change in changes)
    if lines > limit or len(await checkout.mirror.diff(checkout.base, head)) > limit * _CHARACTERS_PER_LINE:
        raise Refused(
            f"the change ({lines} lines) is too large: work that nobody asked for may have {limit} short ones."
        )
    for change in changes:
        if change.path in checkout.files and paths.is_test(change.path, checkout.repo):
            diff = await checkout.mirror.diff(checkout.base, head, change.path, context=10**6)
            if line := first_loosening(diff):
                raise Refused(
                    f"work that nobody asked for may only add to tests, but in {change.path} this line alters an "
                    f"existing one: {one_line(line, 120)}\nAdd a case to a list, or a test of its own at the end."
                )


class Review(BaseModel):
    """Give your decision."""

    reason: str = Field(description="One or two sentences")
    publish: bool


async def objection(services: Services, complaint: str, diff: str, runs: str) -> str | None:
    """A second opinion that has seen nothing of the Worker's reasoning. Anything but a clear yes is a no."""
    text = (
        f"The complaint, with its thread:\n{complaint}\n\nThe diff:\n{services.redact(diff)}\n\nThe test runs:\n{runs}"
    )
    system = prompts.with_instructions(prompts.render(__file__, "review.md"), services.policy.instructions.review)
    reviews = await ask_once(services, services.minds.review, system, text, "review", Review)
    if not reviews:
        return "it gave no decision."
    return next((one_line(review.reason, 500) or "no reason given." for review in reviews if not review.publish), None)
