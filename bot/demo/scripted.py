"""`hushfix demo`: plays the story's people, and checks that the service does what the captions say."""

import asyncio
from collections.abc import Callable
from typing import Any

from rich.console import Console
from rich.live import Live

from bot.demo import looks, story
from bot.demo.journal import Journal
from bot.demo.office import BACKEND, REVIEWER, SUPPORT, Office, open_office
from bot.demo.projects import sample_project
from bot.demo.screen import PULL_SECONDS, Screen, View
from bot.demo.terminal import start_visibly
from engine.domain.work import Outcome, Stage
from integrations.standins.slack.workspace import Message

_BANNER = "Hushfix demo · The model is scripted; Slack and GitHub are local stand-ins."
_REAL = "All else is real: the service, its sandboxes, git, and the test runs."
_NEXT = "For your own model and repository, add: --live --model NAME --repo PATH"
_PATIENCE_SECONDS = 120
_THINKING_SECONDS = 0.3


async def run_scripted(console: Console, sandbox: dict[str, Any]) -> None:
    is_watched = console.is_interactive
    both_at_work = asyncio.Event()
    script = story.write_script(_THINKING_SECONDS if is_watched else 0, both_at_work)
    console.print(looks.plain(f"{_BANNER}\n{_REAL}"))
    async with open_office(sample_project(), script, sandbox) as office:
        await start_visibly(office, console)
        if is_watched:
            await _on_screen(office, console, both_at_work)
        else:
            journal = Journal(office, console.print)
            office.on_look.append(journal.update)
            await _Play(office, both_at_work, lambda text, _: journal.heading(text), pace=0).perform()
    console.print(looks.plain(f"\nThe model was scripted.\n{_REAL}\n{_NEXT}"))


async def _on_screen(office: Office, console: Console, both_at_work: asyncio.Event) -> None:
    screen = Screen(office, console, _BANNER)
    with Live(screen, console=console, screen=True, auto_refresh=False) as live:
        office.on_look.append(live.refresh)
        await _Play(office, both_at_work, screen.tell, pace=1).perform()
    # The screen is gone now, so what is worth reading at leisure goes into the scrollback.
    console.print(looks.pull_request(office.patches[0]), screen.backstage(), screen.channel(), screen.review())


class _Play:
    def __init__(
        self, office: Office, both_at_work: asyncio.Event, caption: Callable[[str, View], None], pace: float
    ) -> None:
        self._office = office
        self._both_at_work = both_at_work
        self._caption = caption
        self._pace = pace

    async def perform(self) -> None:
        for scene in (self._small_talk, self._complaint, self._rumour, self._two_mentions, self._review_round):
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await scene()
            except TimeoutError:
                raise self._office.failure("The demo did not go as told: it waited in vain for the service.") from None

    async def _small_talk(self) -> None:
        office = self._office
        await self._tell("1/5 Small talk gets nothing.", 0.7)
        remark = await office.say(BACKEND, story.SMALL_TALK)
        await office.until_idle()
        decision = office.decision(remark)
        self._check(decision and decision.outcome is Outcome.IGNORED, "small talk was not ignored")
        self._check(self._is_met_with_silence(remark), "small talk was answered")
        await office.watch(self._pace)

    async def _complaint(self) -> None:
        office = self._office
        await self._tell("2/5 A complaint in passing. Nobody asks, so Hushfix works in silence.", 0.7)
        complaint = await office.say(SUPPORT, story.COMPLAINT)
        await office.until_idle()
        self._check_proven_pull(complaint)
        await self._tell("It speaks once, and only because it can prove its fix.", 1.8)
        if self._pace:
            await self._tell("Its Validation is written by code, from the test runs.", PULL_SECONDS, View.PULL)

    async def _rumour(self) -> None:
        office = self._office
        await self._tell("3/5 A complaint that cannot be reproduced.", 0.7)
        rumour = await office.say(BACKEND, story.RUMOUR)
        await office.until_idle()
        ticket = office.ticket(rumour)
        self._check(ticket and ticket.stage is Stage.DROPPED and ", 0 get more" in ticket.status, "no work was dropped")
        self._check(self._is_met_with_silence(rumour) and len(office.repo.heads) == 2, "dropped work left a trace")
        await self._tell("No proof, so not a word in Slack or GitHub. The Ticket keeps the reason.", 2)

    async def _two_mentions(self) -> None:
        office = self._office
        await self._tell("4/5 Two mentions: a fix and a question.", 0.7)
        request = await office.say(SUPPORT, f"{office.mention} {story.FIX_REQUEST}")
        await office.watch(0.5 * self._pace)
        question = await office.say(BACKEND, f"{office.mention} {story.QUESTION}")

        def are_both_at_work() -> bool:
            working = {ticket.id for ticket in office.records.tickets if ticket.stage is Stage.WORKING}
            return len(working & {step.ticket_id for step in office.records.steps}) == 2

        await office.until(lambda: are_both_at_work() or office.replies(request) or office.replies(question))
        self._check(are_both_at_work(), "the mentions were not worked side by side")
        await self._tell("Two Workers take them side by side, each in its own sandbox.", 1.5)
        self._both_at_work.set()
        await office.until_idle()
        self._check_proven_pull(request)
        self._check([" 200 cents" in reply.text for reply in office.replies(question)] == [True], "no answer came")
        await self._tell("Each got one short reply, in its own thread.", 1.5)

    async def _review_round(self) -> None:
        office, pull = self._office, self._office.repo.pulls[-1]
        (ticket,) = [ticket for ticket in office.records.tickets if ticket.pull_number == pull.number]
        first_head, before = pull.head_sha, self._router_calls_and_messages()
        await self._tell("5/5 On GitHub, a reviewer requests changes, with no mention.", 0.5, View.REVIEW)
        review = await office.repo.review(
            pull, REVIEWER, "CHANGES_REQUESTED", comments=[(*story.REVIEWED_LINE, story.REVIEW)]
        )
        office.records.expect_work()
        await office.until_idle()
        is_proven = f"Head {pull.head_sha[:10]}, twice | 2 tests **passed**" in pull.body
        self._check(pull.head_sha != first_head and is_proven, "the review led to no commit with fresh proof")
        replies = [reply.by_bot and pull.head_sha in reply.body for reply in review.comments[0].replies]
        self._check(replies == [True], "the comment did not get one reply in its thread")
        await self._tell("The same Worker pushed a commit with fresh proof, and replied in the thread.", 2, View.REVIEW)

        await office.repo.merge(pull)
        office.records.expect_work()
        await office.until_idle()
        ended = office.records.ticket(ticket.id)
        self._check(ended and ended.stage is Stage.MERGED, "the merge did not end the Ticket")
        self._check(self._router_calls_and_messages() == before, "the review round reached the Router or Slack")
        await self._tell("Merged, so the Ticket ends. All with no Router call and no Slack message.", 2, View.REVIEW)

    def _router_calls_and_messages(self) -> tuple[int, int]:
        world = self._office.world
        return len(world.model.asked("router")), len(world.slack.messages)

    async def _tell(self, caption: str, seconds: float, view: View = View.CHANNEL) -> None:
        self._caption(caption, view)
        await self._office.watch(seconds * self._pace)

    def _is_met_with_silence(self, message: Message) -> bool:
        return not message.reactions and self._office.messages[-1] is message

    def _check_proven_pull(self, message: Message) -> None:
        office, ticket = self._office, self._office.ticket(message)
        pull = next((pull for pull in office.repo.pulls if ticket and pull.url == ticket.pull_url), None)
        why = f" ({ticket.stage}: {ticket.status})" if ticket else ""
        self._check(pull and not pull.draft, f"no proven pull request was opened{why}")
        links = [pull and pull.url in reply.text for reply in office.replies(message)]
        self._check(links == [True], "the thread did not get one reply with the link")

    def _check(self, holds: object, otherwise: str) -> None:
        if not holds:
            raise self._office.failure(f"The demo did not go as told: {otherwise}.")
