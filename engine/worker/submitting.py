"""The `submit` tool: from the files in a sandbox to a commit with its proof and its description."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from engine.agent.cards import Cards
from engine.domain import paths
from engine.domain.errors import Refused
from engine.domain.machine import Sandbox
from engine.domain.markdown import inert, plain
from engine.domain.network import Network
from engine.domain.wording import counted, one_line
from engine.domain.work import ApprovalState, Mandate, StoredTrigger, Ticket
from engine.proof import bar, parts
from engine.proof.prover import Proof, Prover
from engine.services import Services
from engine.store import debts, results, tickets, triggers
from engine.store.database import Reader
from engine.tickets import mandates
from engine.worker import branch, description, talk
from engine.worker.branch import Position
from engine.workspace import checkouts, stored_elsewhere
from engine.workspace.checkouts import Checkout
from engine.workspace.mirror import Change

_MAX_PROOFS = 5
_CONFLICT_MARKER = re.compile(r"^\+(?:<{7}|>{7}) [0-9a-f]{40}", re.MULTILINE)

Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


class Reply(BaseModel):
    message: str = Field(description="Such as m12")
    text: Prose


class Submit(BaseModel):
    """Submit the files in /workspace as a pull request. Make it your last call. If the proof fails, you are
    told why, and have a few more tries. Reviewers read these texts without having seen the chat: describe the matter in
    your own words, and leave test results out, as they are added for you."""

    title: Prose = Field(description="Imperative, at most 70 characters")
    problem: Prose = Field(description="What went wrong or was missing, as a user saw it")
    cause: Prose = Field(description="Why, in the code")
    change: Prose = Field(description="What you changed, and anything that a reviewer should weigh")
    summary: Prose = Field(
        description="For whoever asked: what was wrong and what you did, in two sentences. What is new comes first"
    )
    tests: list[str] = Field(
        description="The tests that fail without the change and pass with it, by their path from /workspace, "
        "such as tests/test_api.py::test_empty. Other cases under the same name may pass all along"
    )
    new_files: list[str] = Field(default=[], description="New files or folders that belong in it, test files aside")
    commit: str = Field(default="", description="On an open pull request: what this one commit changes, in a line")
    replies: list[Reply] = Field(default=[], description="For each review comment; posted once the commit is pushed")


class GiveUp(Exception):
    """No further submission can succeed."""


class Behind(Refused):
    """The branch or its base has commits that the workspace lacks."""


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
    needs_ci: bool
    replies: dict[str, str]


class Submitter:
    def __init__(
        self, services: Services, checkout: Checkout, sandbox: Sandbox, position: Position, network: Network
    ) -> None:
        self._network = network
        self._position = position
        self._services = services
        self._checkout = checkout
        self._sandbox = sandbox
        self._proofs_run = Counter[int]()
        self._proven: dict[tuple[str, ...], Proof] = {}

    async def prepare(self, submit: Submit, ticket: Ticket, mandate: Mandate) -> Ready:
        services, checkout, mirror = self._services, self._checkout, self._checkout.mirror
        targets = parts.targets_by_folder(checkout.repo, submit.tests)
        replies = await self._check_leave(submit, ticket, mandate)
        remote, tip = await branch.look(services, ticket, mandate.branch)
        if (remote and remote != tip) or (tip and ticket.must_merge_base):
            raise Behind(
                "not submitted: your branch or its base has new commits. They are being merged into your files."
            )
        tree = await checkouts.snapshot(self._sandbox, mirror, checkout.base, self._position.start)
        if not (changes := await mirror.changes(checkout.base, tree)):
            raise Refused("no file differs from the base, so there is nothing to submit.")
        await stored_elsewhere.check(checkout, self._sandbox, tree, changes)
        if mandate.is_silent:
            await bar.check_diff(services, checkout, tree, changes)
        # What the branch holds already has had its checks and its Approval, or is a person's.
        touched = {change.path for change in (await mirror.changes(tip, tree) if tip else changes)}
        await self._check_files(tree, tip, [change for change in changes if change.path in touched], submit.new_files)

        title = plain(one_line(services.redact(submit.title), 120))
        message = plain(one_line(services.redact(submit.commit), 120)) if tip and submit.commit.strip() else title
        parents = await branch.parents(mirror, checkout.base, tip)
        proof = self._proven.get(attempt := (tree, *parents, message, *submit.tests))
        if tip and parents == [tip] and not touched:
            head = tip  # Only the description and the proof are new.
        else:
            head = proof.head if proof else await mirror.commit(tree, parents, message + "\n", sign=True)
        if submit.tests and not proof:
            proof = self._proven[attempt] = await self._prove(head, changes, targets, mandate)
        validation = services.redact(description.validation(proof))

        async with services.database.read() as reader:
            first = (await tickets.all_mandates(reader, ticket.id))[-1]
            origin = await triggers.get(reader, first.trigger_id)
            is_unasked = await mandates.began_unasked(reader, ticket)
        if mandate.is_silent:
            await self._get_consent(ticket, origin, head, validation)
        return Ready(
            tree=tree,
            head=head,
            title=title,
            body=await self._body(submit, validation, origin, is_unasked, proof is not None),
            summary=services.redact(submit.summary),
            proven_tests=list(proof.failures) if proof else [],
            changes_ci=any(paths.is_ci(change.path) for change in changes if change.path in touched),
            needs_ci=bool(proof and proof.left_to_ci),
            replies=replies,
        )

    async def _check_leave(self, submit: Submit, ticket: Ticket, mandate: Mandate) -> dict[str, str]:
        """Whether the Worker may submit at all. Returns its replies."""
        services, subject = self._services, self._position.subject
        if mandate.is_silent and not submit.tests:
            raise Refused("work that nobody asked for needs a test that proves it. Name one, or give up.")
        if subject and subject.pull.from_fork:
            raise Refused("this pull request comes from a fork, which you cannot push to. Report what you suggest.")
        async with services.database.read() as reader:
            plan = await results.newest_plan(reader, ticket.id)
            if plan and plan.state is ApprovalState.OPEN:
                raise Refused(
                    "your plan has not been approved yet. If someone has agreed in words, answer that the requester "
                    "or an admin has to use Approve under the plan. Otherwise report nothing, or a new plan."
                )
            if plan and plan.state is not ApprovalState.APPROVED and plan.action["mandate"] == mandate.id:
                raise Refused("your plan was never approved, and the question is gone. Report it again.")
            return await self._new_replies(reader, submit.replies, ticket, mandate)

    async def _new_replies(
        self, reader: Reader, replies: list[Reply], ticket: Ticket, mandate: Mandate
    ) -> dict[str, str]:
        """Models repeat their last submit, replies and all. In chat the summary is the reply."""
        earlier = await results.submissions_of(reader, ticket.id)
        landed = max((submission.id for submission in earlier if submission.head == ticket.tip), default=0)
        posted = {name for submission in earlier if submission.id <= landed for name in submission.replies}
        new = {}
        for reply in replies:
            message = await talk.cited(self._services, reader, ticket, reply.message)
            debt = await debts.get(reader, message.id)
            is_answered = debt.closing if debt else str(message.id) in posted
            if message.details.pull and not is_answered:
                new[str(message.id)] = talk.without_false_links(self._services, ticket, reply.text, mandate.words)
        return new

    async def _check_files(self, tree: str, tip: str | None, changes: list[Change], named: list[str]) -> None:
        """Scratch files, build output and conflict markers must not slip into a pull request."""
        checkout = self._checkout
        known = checkout.files.keys() | (await checkout.mirror.files(tip) if tip else ())
        new = (PurePosixPath(change.path) for change in changes if change.path not in known)
        strays = [
            str(path)
            for path in new
            if not paths.is_test(str(path), checkout.repo) and not any(map(path.is_relative_to, named))
        ]
        if strays:
            raise Refused(
                f"{counted(len(strays), 'new file')} would be published: {', '.join(strays[:20])}. "
                "Delete what is scratch or generated, and name the rest in new_files."
            )
        if _CONFLICT_MARKER.search(await checkout.mirror.diff(checkout.base, tree, context=0)):
            raise Refused("conflict markers are left. `git grep -n '^<<<<<<< '` finds them.")

    async def _prove(self, head: str, changes: list[Change], targets: parts.Targets, mandate: Mandate) -> Proof:
        self._proofs_run[mandate.id] += 1
        if self._proofs_run[mandate.id] > _MAX_PROOFS:
            raise GiveUp(f"I could not prove a fix in {_MAX_PROOFS} attempts.")
        prover = Prover(self._services, self._checkout, self._network)
        return await prover.prove(head, changes, targets)

    async def _get_consent(self, ticket: Ticket, origin: StoredTrigger, head: str, validation: str) -> None:
        async with self._services.database.read() as reader:
            said = await triggers.in_thread(reader, ticket.audience, origin.thread_id, limit=15)
            said += (
                []
                if origin.is_reply or not self._services.is_chat(origin.key)
                else await triggers.next_in_channel(reader, ticket.audience, origin, limit=3)
            )
        cards = Cards(self._services, ticket.audience)
        in_order = said if origin.id in {message.id for message in said} else [origin, *said]
        complaint = "\n".join(cards.neighbour(message, 3000) for message in in_order)
        diff = await self._checkout.mirror.diff(self._checkout.base, head, context=20)
        if objection := await bar.objection(self._services, complaint, diff, validation):
            # Final, or a Worker could keep asking until it hears a yes.
            raise GiveUp(f"The fix was proven, but a second opinion held it back: {objection}")

    async def _body(
        self, submit: Submit, validation: str, origin: StoredTrigger, is_unasked: bool, is_proven: bool
    ) -> str:
        services, checkout = self._services, self._checkout
        written = {"Problem": submit.problem, "Cause": submit.cause, "Change": submit.change}
        sections = {name: inert(services.redact(text)) for name, text in written.items()}
        template = description.find_template(checkout.files)
        may_link = not origin.audience.is_private and (await services.forge.repository(checkout.mirror.repo)).private
        footer = description.footer(origin, services.is_chat(origin.key), is_unasked, may_link, is_proven)
        return description.lay_out(
            sections | {"Validation": validation},
            await checkout.mirror.read(template) if template else "",
            footer,
        )
