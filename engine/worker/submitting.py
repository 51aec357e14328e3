"""The `submit` tool: from the files in a sandbox to a commit with its proof and its description."""

from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from engine.agent.cards import message_card
from engine.domain import paths
from engine.domain.errors import Refused
from engine.domain.machine import Network, Sandbox
from engine.domain.wording import counted, one_line
from engine.domain.work import Mandate, StoredTrigger, Ticket
from engine.proof import bar
from engine.proof.prover import Proof, Prover
from engine.proof.runs import check_targets
from engine.services import Services
from engine.store import results, triggers
from engine.worker import description
from engine.workspace.mirror import Change
from engine.workspace.workspaces import Checkout

_MAX_PROOFS = 5

Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


class Submit(BaseModel):
    """Submit the files in /workspace as a pull request. Make it your last call. If the proof fails, you are
    told why, and have a few more tries. Reviewers read these texts without having seen the chat: describe the matter in
    your own words, and leave test results out, as they are added for you."""

    title: Prose = Field(description="Imperative, at most 70 characters")
    problem: Prose = Field(description="What went wrong or was missing, as a user saw it")
    cause: Prose = Field(description="Why, in the code")
    change: Prose = Field(description="What you changed, and anything that a reviewer should weigh")
    summary: Prose = Field(description="For the chat: one or two sentences on what was wrong and what you did")
    tests: list[str] = Field(
        description="The tests that fail without the change and pass with it, as arguments for the test command, "
        "such as tests/test_api.py::test_empty. Other cases under the same name may pass all along"
    )
    new_files: list[str] = Field(default=[], description="New files or folders that belong in it, test files aside")


class GiveUp(Exception):
    """No further submission can succeed."""


@dataclass(frozen=True)
class Ready:
    """A change that may be published, if the files are still `tree` when the Worker's turn ends."""

    tree: str
    head: str
    title: str
    body: str
    summary: str
    proven_tests: list[str]
    changes_ci: bool


class Submitter:
    def __init__(self, services: Services, checkout: Checkout, sandbox: Sandbox) -> None:
        self._services = services
        self._checkout = checkout
        self._sandbox = sandbox
        self._proofs_run = Counter[int]()
        self._proven: dict[tuple[str, ...], Proof] = {}

    async def prepare(self, submit: Submit, ticket: Ticket, mandate: Mandate) -> Ready:
        services, checkout, mirror = self._services, self._checkout, self._checkout.mirror
        check_targets(submit.tests)
        if mandate.is_silent and not submit.tests:
            raise Refused("work that nobody asked for needs a test that proves it. Name one, or give up.")
        tree = await services.workspaces.snapshot(self._sandbox, checkout)
        if not (changes := await mirror.changes(checkout.base, tree)):
            raise Refused("no file differs from the base, so there is nothing to submit.")
        if mandate.is_silent:
            await bar.check_diff(services, checkout, tree, changes)
        self._check_new_files(changes, submit.new_files)

        title = description.plain(one_line(services.redact(submit.title), 120))
        parent = await self._parent(ticket, mandate)
        proof = self._proven.get(attempt := (tree, parent, title, *submit.tests))
        head = proof.head if proof else await mirror.commit(tree, parent, title + "\n")
        if submit.tests and not proof:
            proof = self._proven[attempt] = await self._prove(head, changes, submit.tests, mandate)
        validation = services.redact(description.validation(proof))

        async with services.database.read() as reader:
            (origin,) = (await triggers.by_ids(reader, [mandate.trigger_id])).values()
        if mandate.is_silent:
            await self._get_consent(ticket, origin, head, validation)
        return Ready(
            tree=tree,
            head=head,
            title=title,
            body=await self._body(submit, validation, mandate, origin),
            summary=services.redact(submit.summary),
            proven_tests=list(proof.failures) if proof else [],
            changes_ci=any(paths.is_ci(change.path) for change in changes),
        )

    def _check_new_files(self, changes: list[Change], named: list[str]) -> None:
        """Scratch files and build output must not slip into a pull request."""
        new = (PurePosixPath(change.path) for change in changes if change.path not in self._checkout.files)
        strays = [
            str(path)
            for path in new
            if not paths.is_test(str(path), self._checkout.repo) and not any(map(path.is_relative_to, named))
        ]
        if strays:
            raise Refused(
                f"{counted(len(strays), 'new file')} would be published: {', '.join(strays[:20])}. "
                "Delete what is scratch or generated, and name the rest in new_files."
            )

    async def _parent(self, ticket: Ticket, mandate: Mandate) -> str:
        """What the Ticket's branch holds now, so that a push never has to be forced."""
        async with self._services.database.read() as reader:
            ours = await results.submitted_heads(reader, ticket.id)
        pushed = await self._checkout.mirror.fetch_if_any(mandate.branch) if ours else None
        if pushed and pushed not in ours:
            raise GiveUp(f"Someone else has pushed to {mandate.branch}, so I leave that branch alone.")
        return pushed or self._checkout.base

    async def _prove(self, head: str, changes: list[Change], tests: list[str], mandate: Mandate) -> Proof:
        self._proofs_run[mandate.id] += 1
        if self._proofs_run[mandate.id] > _MAX_PROOFS:
            raise GiveUp(f"I could not prove a fix in {_MAX_PROOFS} attempts.")
        prover = Prover(self._services, self._checkout, Network(hosts=tuple(mandate.hosts)))
        return await prover.prove(head, changes, tests)

    async def _get_consent(self, ticket: Ticket, origin: StoredTrigger, head: str, validation: str) -> None:
        async with self._services.database.read() as reader:
            thread = await triggers.in_thread(reader, ticket.audience, origin.thread_id, limit=15)
        said = thread if origin.id in {message.id for message in thread} else [origin, *thread]
        complaint = "\n".join(message_card(message, 3000) for message in said)
        diff = await self._checkout.mirror.diff(self._checkout.base, head, context=20)
        if objection := await bar.objection(self._services, complaint, diff, validation):
            # Final, or a Worker could keep asking until it hears a yes.
            raise GiveUp(f"The fix was proven, but a second opinion held it back: {objection}")

    async def _body(self, submit: Submit, validation: str, mandate: Mandate, origin: StoredTrigger) -> str:
        services, checkout = self._services, self._checkout
        written = {"Problem": submit.problem, "Cause": submit.cause, "Change": submit.change}
        sections = {name: description.inert(services.redact(text)) for name, text in written.items()}
        template = description.find_template(checkout.files)
        may_link = not origin.audience.is_private and (await services.forge.repository(mandate.repo)).private
        occasion = "a remark in chat" if mandate.is_silent else "a request in chat"
        occasion = f"[{occasion}]({origin.url})" if may_link and origin.url else occasion
        footer = (
            f"Opened by Hushfix{', unasked,' if mandate.is_silent else ''} after {occasion}. A model wrote the change."
        )
        return description.lay_out(
            sections | {"Validation": validation},
            await checkout.mirror.read(template) if template else "",
            footer,
        )
