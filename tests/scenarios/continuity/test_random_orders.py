"""Whatever the order of events: every request is answered, a stop is final, and every slot comes back."""

import asyncio
import itertools
import json
import random
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from hypothesis import strategies as st

from engine.store import tables
from integrations.standins.github.git import GitError
from integrations.standins.model import call
from integrations.standins.model.exchange import Answer, say
from integrations.standins.model.script import open_items
from tests.scenarios.continuity import random_support as support
from tests.scenarios.continuity.random_support import rows
from tests.scenarios.team import BACKEND, DEV, NOTHING, OPS, REVIEWER, SHOP, SUPPORT, submit

WORKERS = 2
PRIVATE, PUBLIC = "acme/shop", "acme/open"
AT_WORK = {"queued", "working", "waiting", "needs_answer"}
ENDED = {"merged", "closed", "completed", "dropped", "stopped", "expired"}
UNFINISHED_MARKS = {"eyes", "hammer_and_wrench"}
# Each thing that a Worker says has a word of its own, by which it can be found wherever it lands.
WORD = re.compile(r"zq\d+q")

# In this order because Hypothesis tries the unshuffled deck first.
DECK = [
    *("stop_at_report", "crowd", "stop", "follow_up", "review", "redeliver_webhook", "remark", "pull_request", "hold"),
    *("push", "release", "failed_check", "mention", "edit", "approve", "stop_everything", "redeliver_slack", "merge"),
    *("complaint", "delete", "reject", "pull_comment", "close", "pull_stop", "stop_in_words", "mention_elsewhere"),
    *("follow_up", "stop", "approve", "remark", "pull_request", "review", "redeliver_slack", "pull_hold"),
    *("follow_up", "stop_at_report", "mention"),
]
EVENTS = 18
PACES = ["step", "at once", "at once", "step", "at once", "step", "quiet"]
MOVES = ["answer", "question", "plan", "gave_up", "nothing", "nothing", "hand_back", "aside", "text", *["submit"] * 3]

examples = st.fixed_dictionaries(
    {
        "events": st.permutations(DECK).map(lambda deck: deck[:EVENTS]),
        "paces": st.lists(st.sampled_from(PACES), min_size=EVENTS, max_size=EVENTS),
        "opening": st.sampled_from(["pull request", "nothing", "pull request", "approval"]),
        "seed": st.integers(0, 2**32),
    }
)


@dataclass(frozen=True)
class Step:
    """One request of a Worker to the model, and the word in the answer."""

    ticket: int
    asked_at: float
    word: str


class Model:
    """A Router that is sensible but sometimes slow, and a Worker that does anything."""

    def __init__(self):
        self.random = random.Random(0)
        self.repo = self.move = None
        self.first_ticket = 1
        self.steps = []
        self.is_hurried = True
        self.holds_reports = False
        self.barrier = None
        self._numbers = itertools.count(1)
        self._slow = []

    def go_on(self):
        slow, self._slow = self._slow, []
        for waiting in slow:
            waiting.set()

    async def _dawdle(self, chance):
        """Slowness is counted in people's events, so it is the same on any machine."""
        for _ in range(self.random.randint(1, 3) * (self.random.random() < chance)):
            if not self.is_hurried:
                self._slow.append(waiting := asyncio.Event())
                await waiting.wait()

    async def __call__(self, request):
        if request.role == "triage":
            names = re.findall(r"(?m)^\[(m\d+)\].*\n> .*is broken", request.news)
            return call("verdict", matches=[{"message": m, "rule": "fix-silently", "reason": "A bug."} for m in names])
        if request.role == "router":
            await self._dawdle(float("REPORT [" in request.news) if self.holds_reports else 0.3)
            return self._route(request)
        self.steps.append(step := Step(support.ticket_of(request), time.time(), f"zq{next(self._numbers)}q"))
        if self.barrier:
            await self.barrier.wait()
        await self._dawdle(0 if self.move else 0.3)
        return self._work(request, step.word)

    def _route(self, request):
        if still_open := re.search(r"Still open: (.*)\.", request.news):
            names = still_open[1].split(", ")
            ignore = call("route", actions=[{"item": name, "action": "ignore"} for name in names])
            return sum((call("reply", items=[name], text="Nothing to do.") for name in names), ignore)
        board = [t for t in re.findall(r"(?m)^\[(t\d+)\]", request.news) if int(t[1:]) >= self.first_ticket]
        answer = Answer()
        for kind, name, words in open_items(request):
            control = re.search(r"\b(stop|hold|release)\b", words)
            tickets = self.random.sample(board, min(1, len(board)))
            if kind == "REPORT":
                answer += call("reply", items=[name], text=words)
            elif control:
                answer += call("route", actions=[{"item": name, "action": control[1], "tickets": tickets}])
            elif tickets and "new matter" not in words and self.random.random() < (0.8 if kind == "REQUEST" else 0.3):
                answer += call("route", actions=[{"item": name, "action": "attach", "tickets": tickets}])
            else:
                repo = self.repo or self.random.choice([PRIVATE, PUBLIC])
                answer += call("route", actions=[{"item": name, "action": "accept", "title": "Work", "repo": repo}])
        return answer

    def _work(self, request, word):
        newest = ["m1", *re.findall(r"(?m)^\[(m\d+)\]", request.text)][-1]
        match move := self.move or self.random.choice(MOVES):
            case "nothing":
                return NOTHING
            case "text":
                return say(f"In plain text, {word}.")
            case "hand_back":
                return call("hand_back", message=newest, reason="Not mine.")
            case "aside":
                return call("answer", message=newest, text=f"By the way, {word}.")
            case "submit":
                texts = {name: f"The {name}, {word}" for name in ("title", "summary", "commit")}
                comments = re.findall(r"in `replies`.*\n\[(m\d+)\]", request.news)
                replies = [{"message": name, "text": f"For {name}, {word}."} for name in comments]
                # A file for each Ticket, so that any pull request can be merged.
                path = f"notes/{support.ticket_of(request)}.txt"
                change = call("write_file", path=path, text=f"{len(self.steps)}\n")
                return change + submit(new_files=["notes"], replies=replies, **texts)
            case _:
                return call("report", outcome=move, text=f"My {move}, {word}.")


@dataclass
class Request:
    """Something addressed to Hushfix, as the person who wrote it sees it."""

    message: object
    replies: object
    """Gives what Hushfix has posted where the answer belongs."""
    replies_before: int


class People:
    """One example. An event that has nothing to act on yet, such as a review with no pull request, is a follow-up."""

    def __init__(self, team, model, seed):
        self.team, self.slack, self.model = team, team.slack, model
        self.random = random.Random(seed)
        self.roots, self.said, self.comments, self.requests = [], [], [], []
        self.old_pulls = {repo: len(repo.pulls) for repo in team.github.repos}
        self.old_deliveries = len(team.github.deliveries)
        self.stops_of_everything = {}
        self.numbers = itertools.count(1)

    async def say(self, text, thread=None, channel=DEV, addressed=True):
        sender, channel = self.random.choice([SUPPORT, BACKEND]), thread.channel if thread else channel
        before = len(self.team.replies(thread)) if thread else 0
        message = await self.slack.say(sender, channel, "<@UBOT> " * addressed + text, thread=thread)
        self.said.append(message)
        if addressed:
            self.requests.append(Request(message, lambda: self.team.replies(message), before))
        return message

    async def comment(self, text, addressed=True):
        if not (found := self.pull(any_state=True)):
            return await self.follow_up()
        repo, pull = found

        def replies():
            return [comment for comment in pull.comments if comment.by_bot]

        before = len(replies())
        self.comments.append((repo, comment := await repo.comment(pull, REVIEWER, "@hushfix " * addressed + text)))
        if addressed:
            self.requests.append(Request(comment, replies, before))
        return comment

    def thread(self):
        return self.random.choice(self.roots)

    def pull(self, any_state=False):
        pulls = [(repo, pull) for repo, old in self.old_pulls.items() for pull in repo.pulls[old:]]
        pulls = [(repo, pull) for repo, pull in pulls if any_state or pull.state == "open"]
        return self.random.choice(pulls) if pulls else None

    async def mention(self):
        self.roots.append(await self.say("a new matter"))

    async def crowd(self):
        for _ in range(WORKERS + 1):
            await self.mention()

    async def mention_elsewhere(self):
        self.roots.append(await self.say("about that work", channel=OPS))

    async def complaint(self):
        self.roots.append(await self.say("the cart is broken", addressed=False))

    async def follow_up(self):
        await self.say("one more thing", self.thread())

    async def remark(self):
        await self.say("I wonder about that", self.thread(), addressed=False)

    async def stop(self, root=None):
        root, addressed = root or self.thread(), self.random.random() < 0.7
        decision = await self.team.decision(root)
        is_meant = decision.ticket_id and (addressed or decision.is_request)
        await self._stopping({decision.ticket_id} if is_meant else set(), self.say("stop", root, addressed=addressed))

    async def stop_at_report(self):
        """Chance seldom hits the moment at which the Router is wording a Worker's report."""
        model, asked = self.model, len(self.team.model.requests)
        model.move, model.holds_reports = "question", True
        model.go_on()
        await self.say("one more thing", root := self.thread())
        with suppress(TimeoutError):
            await self.team.model.until(
                lambda: any("REPORT [" in request.news for request in self.team.model.requests[asked:]), timeout=1.5
            )
        await self.stop(root)
        model.move, model.holds_reports = None, False

    async def stop_everything(self):
        at_work = {ticket.id for ticket in await self.team.tickets() if ticket.stage in AT_WORK}
        message = await self._stopping(at_work, self.say("stop everything", channel=OPS))
        self.stops_of_everything[(await self.team.decision(message)).id] = time.time()

    async def _stopping(self, meant, saying):
        """A bare stop needs no model, so it has been obeyed when it is acknowledged."""
        granted = len(await rows(self.team, tables.mandates))
        message = await saying
        going_on = {ticket.id for ticket in await self.team.tickets() if ticket.stage in AT_WORK}
        resumed = {mandate.ticket_id for mandate in (await rows(self.team, tables.mandates))[granted:]}
        assert not meant & going_on - resumed, "a stop was not obeyed"
        return message

    async def stop_in_words(self):
        await self.say("could you stop what you are doing there?", channel=OPS)

    async def hold(self):
        await self.say("hold", self.thread())

    async def release(self):
        await self.say("release", self.thread())

    async def pull_request(self):
        await self.comment("please change this too")

    async def pull_comment(self):
        await self.comment("This reads well.", addressed=False)

    async def pull_stop(self):
        await self.comment("stop")

    async def pull_hold(self):
        await self.comment("hold")

    async def edit(self):
        repo, post = self.random.choice([*((None, message) for message in self.said), *self.comments])
        if repo:
            await repo.edit(post, f"{post.body} (or rather {next(self.numbers)})")
        else:
            typed = post.raw["text"]
            await self.slack.edit(post, f"{typed} (or rather {next(self.numbers)})")

    async def delete(self):
        # One message always stays, for the other events to act on.
        if not (posts := [*((None, message) for message in self.said[1:]), *self.comments]):
            posts = [(None, await self.say("never mind", self.thread()))]
        repo, post = self.random.choice(posts)
        self.requests = [request for request in self.requests if request.message is not post]
        if repo:
            self.comments.remove((repo, post))
            await repo.delete(post)
        else:
            self.said.remove(post)
            self.roots = [root for root in self.roots if root is not post]
            await self.slack.delete(post)

    async def approve(self, approve=True):
        if approvals := await support.open_approvals(self.team):
            await support.decide(self.team, self.random.choice(approvals), approve)

    async def reject(self):
        await self.approve(approve=False)

    async def redeliver_slack(self):
        message = self.random.choice(self.said)
        is_mention = "<@UBOT>" in message.raw["text"]
        await self.slack.deliver(message, self.random.choice(["message", "app_mention"][: 1 + is_mention]), retry=1)

    async def redeliver_webhook(self):
        deliveries = self.team.github.deliveries[self.old_deliveries :]
        for delivery in self.random.sample(deliveries, min(3, len(deliveries))):
            await self.team.github.redeliver(delivery)

    async def on_pull(self, event):
        if not (found := self.pull()):
            await self.follow_up()
            return
        repo, pull = found
        match event:
            case "review":
                lines = [("cart.py", 1, "Name this better.")] * self.random.randint(0, 2)
                await repo.review(pull, REVIEWER, "CHANGES_REQUESTED", "Not yet.", lines)
            case "failed_check":
                await repo.check(pull.head_sha, "tests", "failure", "AssertionError")
            case "push":
                # As for a person, a push fails if Hushfix's gets there first.
                with suppress(GitError):
                    await repo.commit({f"mine/{pull.number}.txt": f"{next(self.numbers)}\n"}, "Tidy", pull.head)
            case "merge":
                await repo.merge(pull)
            case "close":
                await repo.close(pull)

    async def do(self, event):
        await (getattr(self, event)() if hasattr(self, event) else self.on_pull(event))


class Judge:
    def __init__(self, team, model):
        self.team, self.model = team, model
        self.excused = {}
        """By the id of a stop's Trigger: the words that had gone out, or were on their way, when it was noticed."""

    async def _stops(self):
        return await rows(self.team, tables.decisions, tables.decisions.c.reason.startswith("stopped t"))

    async def _words_out(self):
        return {word for post in await support.posted(self.team) for word in WORD.findall(post.text)}

    async def watch(self):
        team = self.team
        stages = Counter(ticket.stage for ticket in await team.tickets())
        assert stages["working"] <= WORKERS + 1, "more Tickets work than there are slots"
        assert stages["working"] >= WORKERS or not stages["queued"], "a Ticket waits although a slot is free"
        if new := [stop.trigger_id for stop in await self._stops() if stop.trigger_id not in self.excused]:
            begun = await rows(team, tables.effects, tables.effects.c.attempts > 0)
            submissions = {row.id: row.summary for row in await rows(team, tables.submissions)}
            approvals = {row.id: row.question + row.content for row in await rows(team, tables.approvals)}
            texts = [json.dumps(effect.payload) for effect in begun]
            for effect in (effect for effect in begun if effect.pending):
                texts += [submissions.get(effect.payload.get("submission_id"), "")]
                texts += [approvals.get(effect.payload.get("approval_id"), "")]
            words = {*WORD.findall(" ".join(texts)), *await self._words_out()}
            self.excused |= dict.fromkeys(new, words)

    async def every_request_is_paid(self, people):
        team = self.team
        debts = {debt.trigger_id: debt for debt in await rows(team, tables.debts)}
        explicit = await rows(team, tables.decisions, tables.decisions.c.strength == "explicit")
        stages = {ticket.id: ticket.stage for ticket in await team.tickets()}
        assert not [decision for decision in explicit if decision.trigger_id not in debts], "a request has no debt"
        assert not [debt for debt in debts.values() if not debt.paid_at], "a request is unpaid"
        # A question or a hold pays a debt, but only a Ticket that can go on may still owe the result.
        lost = [d for d in debts.values() if not d.closing and stages.get(d.ticket_id) not in ("needs_answer", "held")]
        assert not lost, "a result is owed that nobody will give"
        for request in people.requests:
            assert len(request.replies()) > request.replies_before, f"no answer to {request.message}"
        for message in people.said:
            assert not message.reactions & UNFINISHED_MARKS, f"{message} still looks as if it were being worked on"

    async def nothing_is_said_twice(self):
        posts = Counter(post for post in await support.posted(self.team) if WORD.search(post.text))
        assert not [post for post, times in posts.items() if times > 1], "something was posted twice"

    async def every_stop_is_final(self, people):
        team, out = self.team, await self._words_out()
        mandates = await rows(team, tables.mandates)
        tickets = {ticket.id: ticket for ticket in await team.tickets()}
        for stop in await self._stops():
            for ticket in map(int, re.findall(r"\d+", stop.reason)):
                about = f"t{ticket}, stopped by m{stop.trigger_id},"
                resumed = next((m for m in mandates if m.ticket_id == ticket and m.created_at > stop.decided_at), None)
                if resumed:
                    is_asked_anew = resumed.trigger_id > stop.trigger_id and resumed.strength == "explicit"
                    assert is_asked_anew, f"{about} was resumed by m{resumed.trigger_id}, which is no later request"
                else:
                    assert tickets[ticket].stage in ENDED, f"{about} is {tickets[ticket].stage}"
                until = resumed.created_at if resumed else time.time()
                steps = [step for step in self.model.steps if step.ticket == ticket and step.asked_at < until]
                # One request may have been on its way.
                assert sum(step.asked_at > stop.decided_at for step in steps) <= 1, f"{about} went on working"
                late = {step.word for step in steps} & out - self.excused[stop.trigger_id]
                assert not late, f"{about} went on speaking"
        for stop, stopped_at in people.stops_of_everything.items():
            started = [m for m in mandates if m.trigger_id < stop and m.created_at > stopped_at]
            assert not [m for m in started if m.strength == "explicit"], f"work asked for before m{stop} began after it"
        known = {ticket.pull_url for ticket in tickets.values()}
        assert {pull.url for repo in team.github.repos for pull in repo.pulls} <= known, "a pull request went unnoticed"

    async def no_work_is_left(self):
        stages = {f"worker:{ticket.id}": ticket.stage for ticket in await self.team.tickets()}
        assert not {"queued", "working", "waiting"} & {*stages.values()}, f"a Ticket is stuck: {stages}"
        unread = await rows(self.team, tables.inbox, tables.inbox.c.wakes)
        missed = [item for item in unread if stages[item.agent] in ("needs_answer", "needs_review")]
        assert not missed, "a Worker sleeps through a message"
        assert not await rows(self.team, tables.effects, tables.effects.c.error.is_not(None)), "an effect failed"


async def story(team, first):
    """What the store made of an example, for whoever has to find out why it failed."""
    decisions = {row.trigger_id: row for row in await rows(team, tables.decisions)}
    lines = [
        f"m{row.id} in th{row.thread_id}, {row.event} {row.text[:50]!r}: {decisions[row.id].reason}"
        for row in await rows(team, tables.triggers, tables.triggers.c.id >= first)
        if row.id in decisions
    ]
    return "\n".join(lines + [f"t{t.id} is {t.stage}: {t.status}" for t in (await team.tickets())[-8:]])


@support.time_limit
async def test_in_any_order_requests_are_paid_stops_are_final_and_slots_come_back(team):
    model = Model()
    judge = Judge(team, model)
    await team.add_repo(PRIVATE, SHOP)
    await team.add_repo(PUBLIC, SHOP, private=False)
    team.limits["workers"] = WORKERS
    await support.start(team, model)

    async def quiet():
        model.is_hurried = True
        model.go_on()
        await team.quiet()
        await judge.watch()

    async def play(example):
        people = People(team, model, example["seed"])
        model.random.seed(example["seed"])
        model.first_ticket = len(await team.tickets()) + 1
        model.repo = {"pull request": PRIVATE, "approval": PUBLIC}.get(example["opening"])
        model.move = model.repo and "submit"
        await people.mention()
        if model.repo:
            await quiet()
        model.repo = model.move = None

        for event, pace in zip(example["events"], example["paces"], strict=True):
            model.is_hurried, asked = False, len(model.steps)
            await people.do(event)
            await judge.watch()
            model.go_on()
            if pace == "quiet":
                await quiet()
            elif pace == "step":
                with suppress(TimeoutError):
                    await team.model.until(lambda asked=asked: len(model.steps) > asked, timeout=0.2)

        await quiet()
        while approvals := await support.open_approvals(team):
            for approval in approvals:
                await support.decide(team, approval, people.random.random() < 0.6)
            await quiet()
        await judge.every_request_is_paid(people)
        await judge.every_stop_is_final(people)
        await judge.no_work_is_left()
        await judge.nothing_is_said_twice()

    async def check(example):
        first = len(await rows(team, tables.triggers)) + 1
        try:
            await play(example)
        except (AssertionError, TimeoutError) as failure:
            failure.add_note(await story(team, first))
            raise

    await support.for_all(examples, check, examples=5)

    # Every slot can still be used, and is handed on: the model answers only when all slots are taken.
    model.repo, model.barrier = PRIVATE, asyncio.Barrier(WORKERS)
    for move in ("question", "answer"):
        model.move = move
        for mention in [await team.mention("a new matter") for _ in range(2 * WORKERS)]:
            assert f"My {move}" in (await team.reply_to(mention)).text
            await judge.watch()
    assert judge.excused, "no example stopped anything"
