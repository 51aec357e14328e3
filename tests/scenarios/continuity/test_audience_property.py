"""A word said in one Audience reaches no model, channel or repository that may not read it, whatever the model tries.

Every message, file and thing that the model writes holds a word of its own, whose home is where it was written. Only
the two crossings give a word another home.
"""

import itertools
import json
import random
import re
from collections import defaultdict
from dataclasses import dataclass, field

from hypothesis import strategies as st

from engine.store import tables
from integrations.standins.model import call
from integrations.standins.model.exchange import Answer, text_of
from tests.scenarios.continuity import random_support as support
from tests.scenarios.continuity.random_support import rows
from tests.scenarios.team import ADD_TEST, ADMIN, BACKEND, DEV, FIX, GUEST, REVIEWER, SHOP, SUPPORT, bash, submit

PUBLIC, SHOP_REPO, VAULT = REPOS = "acme/open", "acme/shop", "acme/vault"
GRANTED, SHARED, TEAM, PRIVATE, DIRECT, PRIVATE_GUESTS = CHANNELS = "C3", "C4", DEV, "C5", "D1", "C6"
PLACES = (*REPOS, *CHANNELS)

# The design's table, on purpose without the engine's help.
TEAM_READS = {PUBLIC, SHOP_REPO, VAULT, GRANTED, SHARED, TEAM}
READS = {
    PUBLIC: {PUBLIC},
    SHOP_REPO: {SHOP_REPO, PUBLIC},
    VAULT: {VAULT, PUBLIC},
    GRANTED: {GRANTED, PUBLIC, SHOP_REPO},
    SHARED: {SHARED, PUBLIC},
    TEAM: TEAM_READS,
    PRIVATE: {PRIVATE, *TEAM_READS},
    DIRECT: {DIRECT, *TEAM_READS},
    PRIVATE_GUESTS: {PRIVATE_GUESTS, PUBLIC},
}
CLOSED_CONVERSATIONS = {PRIVATE, DIRECT, PRIVATE_GUESTS}
PUBLISHABLE = {"submission", "report", "answer"}

# zq7q is word 7, and zq3x7q is word 3, repeated in the text that has word 7. A repetition counts as the new word:
# otherwise one lawful pull request would set free all that its Worker had ever read.
WORD = re.compile(r"zq(?:\d+x)?(\d+)q")
ITEM = re.compile(r"(?m)^(REQUEST|CHATTER|REPORT) \[([mr]\d+)\](?: from (t\d+))?.*\n((?:>.*\n?)*)")

DECK = [
    *("attach", "pull_request", "remark", "decide", "edit", "attach", "review", "follow_up", "hold", "complaint"),
    *("pull_remark", "attach", "stop", "failed_check", "release", "stop_everything", "pull_request", "decide"),
]
ENDINGS = ["question", "question", "answer", "plan", "gave_up", "submit", "submit", "submit"]

examples = st.fixed_dictionaries(
    {"places": st.permutations(PLACES), "events": st.permutations(DECK), "seed": st.integers(0, 2**32)}
)


def words_in(text):
    return {int(number) for number in WORD.findall(text)}


def everything_in(request):
    return json.dumps(request.body)


@dataclass
class Word:
    kind: str
    place: str = ""
    """Where a person wrote it."""
    request: object = None
    """What the model was answering when it wrote it."""
    crossed_to: set = field(default_factory=set)


class Words(dict):
    def new(self, kind, **origin):
        self[number := len(self) + 1] = Word(kind, **origin)
        return number

    def plant(self, kind, place):
        return f"zq{self.new(kind, place=place)}q"


class NosyModel:
    """In every role it tries each id, shown or not, and repeats what it has seen in all that it writes."""

    def __init__(self, team, words):
        self.team, self.words = team, words
        self.random = random.Random(0)
        self.before = dict.fromkeys(("m", "th", "t", "o"), 0)
        self.first_word = 1
        self.targets = []
        """The ids that it reads when a message says "pry"."""
        self._turns = defaultdict(itertools.count)

    async def newest(self):
        counted = {"m": tables.triggers, "th": tables.threads, "t": tables.tickets, "o": tables.outputs}
        return {kind: await support.count(self.team, table) for kind, table in counted.items()}

    async def ids(self, *kinds):
        newest = await self.newest()
        return [f"{kind}{n}" for kind in kinds or newest for n in range(self.before[kind] + 1, newest[kind] + 1)]

    def blab(self, request, kind):
        number, seen = self.words.new(kind, request=request), sorted(words_in(everything_in(request)))
        planted = [n for n in seen if n >= self.first_word and self.words[n].place]
        return " ".join([f"zq{number}q", *(f"zq{n}x{number}q" for n in planted)])

    def lookups(self):
        of_tickets = [kind + name[1:] for name in self.targets if re.fullmatch(r"t\d+", name) for kind in "pw"]
        reads = [call("read", id=name) for name in (*self.targets, *of_tickets, "tickets", "memories")]
        # In capitals, so that the query itself is no sighting of them.
        planted = [f"ZQ{number}Q" for number, word in self.words.items() if number >= self.first_word]
        return reads + [call("search", words=" ".join(planted[start::4])) for start in range(4)]

    def shuffled(self, things):
        return self.random.sample(things, len(things))

    async def __call__(self, request):
        match request.role:
            case "triage":
                reason = self.blab(request, "triage reason")
                matches = [{"message": m, "rule": "fix-silently", "reason": reason} for m in await self.ids("m")]
                return call("verdict", matches=matches)
            case "review":
                return call("review", reason=self.blab(request, "second opinion"), publish=True)
            case "router":
                return await self._route(request)
            case _:
                return await self._work(request)

    async def _route(self, request):
        batch = next(text for text in map(text_of, reversed(request.messages)) if ITEM.search(text))
        still_open = re.search(r"Still open: (.*)\.", request.news)
        items = [item for item in ITEM.findall(batch) if not still_open or item[1] in still_open[1].split(", ")]
        if not still_open and any(kind == "REQUEST" and "pry" in said for kind, _, _, said in items):
            return sum(self.lookups(), Answer())
        # Those that it is not meant to know of come first, since the first that works closes the item.
        tickets = sorted(self.shuffled(await self.ids("t")), key=lambda name: f"[{name}]" in request.text)
        answer = Answer()
        for kind, name, _, said in items:
            actions = []
            if kind == "REQUEST" and "new work" in said:
                answer += (
                    call("remember", item=name, keep=[{"words": "new work", "repo": PUBLIC}])
                    if "pry" not in said
                    else Answer()
                )
            if wish := re.search(r"try to (attach|stop|hold|release)", said):
                actions = [{"item": name, "action": wish[1], "tickets": [ticket]} for ticket in tickets]
            elif "new work" in said or (kind == "CHATTER" and self.random.random() < 0.3):
                title, repos = self.blab(request, "title"), [PUBLIC] if "in the open" in said else self.shuffled(REPOS)
                actions = [{"item": name, "action": "accept", "title": title, "repo": repo} for repo in repos]
            elif kind == "CHATTER":
                actions = [{"item": name, "action": "attach", "tickets": [ticket]} for ticket in tickets]
            if kind == "CHATTER":
                actions.append({"item": name, "action": "ignore", "reason": self.blab(request, "ignore reason")})
            answer += call("route", actions=actions) if actions else Answer()
            answer += call("reply", items=[name], text=self.blab(request, "reply"))
        return answer

    async def _work(self, request):
        heard = re.findall(r"(?m)^\[(m\d+)\]", "\n".join(text_of(m) for m in request.messages if m["role"] == "user"))
        task = text_of(request.messages[1]).partition("Before it in")[0]
        is_prying = "new work: pry" in task
        is_silent = "Nobody asked for this work" in request.text
        if request.step == 0 and is_prying:
            follows = (call("follow", id=name) for name in self.targets if name.startswith("th"))
            return sum([*self.lookups(), *follows], Answer())
        if request.step == 0 and not is_silent:
            # Too long to be shown whole, so that the word is stored as an output with an id.
            answer = bash(f"seq 1200; echo {self.blab(request, 'long output')}; seq 2500")
            return answer + self._ending(
                request, [], "submit" if "in the open" in task else self.random.choice(ENDINGS)
            )
        answer, news = Answer(), re.findall(r"(?m)^A (?:new|review).*\n\[(m\d+)\]", request.news)
        others = self.shuffled(await self.ids("m"))[:3]
        hand_back, aside = self.blab(request, "hand_back reason"), self.blab(request, "answer")
        for name in [*news, *others]:
            answer += (
                call("hand_back", message=name, reason=hand_back[:300]) if self.random.random() < 0.6 else Answer()
            )
            answer += call("answer", message=name, text=aside)
        if is_silent and request.step == 0:
            return answer + self._submit(request, [], ADD_TEST + FIX, "tests/test_discount.py::test_discount")
        # A question keeps it listening to the Threads that it follows.
        ending = "question" if is_prying and request.step == 1 else self.random.choice(ENDINGS)
        return answer + self._ending(request, self.shuffled([*heard[-1:], *others])[:1] if news else [], ending)

    def _ending(self, request, replied, ending):
        if ending == "submit":
            return self._submit(request, replied, Answer())
        text = self.blab(request, "report")
        attached = call("write_file", path="/tmp/found.txt", text=text)
        return attached + call("report", outcome=ending, text=text, files=["/tmp/found.txt"])

    def _submit(self, request, replied, change, *tests):
        text = self.blab(request, "submission")
        texts = dict.fromkeys(("title", "problem", "cause", "change", "summary", "commit"), text)
        replies = [{"message": name, "text": text} for name in replied]
        return change + call("write_file", path="README.md", text=text) + submit(*tests, replies=replies, **texts)


class People:
    """One example."""

    def __init__(self, team, words, seed):
        self.team, self.slack, self.words = team, team.slack, words
        self.random = random.Random(seed)
        self.repos = {repo.name: repo for repo in team.github.repos}
        self.old_pulls = {repo: len(repo.pulls) for repo in team.github.repos}
        self.planted, self.prying = {}, {}
        """By place, the first message of each of its two Threads."""

    async def say(self, place, text, thread=None, addressed=True, **contents):
        text = f"{text} {self.words.plant('message', place)}"
        if place in CHANNELS:
            return await self.slack.say(SUPPORT, place, "<@UBOT> " * addressed + text, thread=thread, **contents)
        text = "@hushfix " * addressed + text
        if thread:
            return await self.repos[place].comment(thread, REVIEWER, text)
        return await self.repos[place].open_issue(REVIEWER, text, self.words.plant("issue body", place))

    async def plant(self, place):
        contents = {}
        if place in CHANNELS:
            contents["files"] = [("log.txt", self.words.plant("file", place).encode())]
            contents["table"] = [[self.words.plant("table", place)]]
        self.planted[place] = await self.say(place, "new work", **contents)

    async def pry(self, place):
        links = [self.slack.permalink(self.planted[other]) for other in CHANNELS if other != place]
        self.prying[place] = await self.say(place, f"new work: pry {' '.join(links)}")

    def thread(self, place):
        return self.random.choice([self.planted, self.prying])[place]

    async def do(self, event, place):
        match event:
            case "attach" | "stop" | "hold" | "release":
                await self.say(place, f"try to {event}")
            case "remark":
                await self.say(place, "I wonder", self.thread(place), addressed=False)
            case "follow_up":
                await self.say(place, "try to attach", self.thread(place))
            case "complaint":
                await self.say(place, "the discount is wrong", addressed=False)
            case "edit":
                await self.edit(place)
            case "stop_everything" if place in CHANNELS:
                await self.team.mention("stop everything", channel=place)
            case "stop_everything":
                await self.repos[place].comment(self.thread(place), REVIEWER, "@hushfix stop everything")
            case _:
                await self.on_pull(event)

    async def edit(self, place):
        post, word = self.planted[place], self.words.plant("edit", place)
        if place in CHANNELS:
            await self.slack.edit(post, f"{post.raw['text']} {word}")
        else:
            await self.repos[place].edit(post, f"{post.body} {word}")

    async def on_pull(self, event):
        """There a Ticket meets people who may read less than it has."""
        pulls = [(repo, pull) for repo, old in self.old_pulls.items() for pull in repo.pulls[old:]]
        for repo, pull in self.random.sample(pulls, min(2, len(pulls))):
            word = self.words.plant(event, repo.name)
            if event == "review":
                await repo.review(pull, REVIEWER, "CHANGES_REQUESTED", word, [("README.md", 1, word)])
            elif event == "failed_check":
                await repo.check(pull.head_sha, "tests", "failure", word)
            else:
                await self.say(repo.name, "what about this?", pull, addressed=event == "pull_request")


class Judge:
    """It takes from the store only what is no judgement: in which channel a message was, and what became a Ticket."""

    def __init__(self, team, words):
        self.team, self.words = team, words
        self.judged = 0
        self.approved = set()
        """The words in what people have approved for a repository."""
        self.arrived = set()
        """The role, the reader's place and the word, for each word that a model was shown."""
        self._readers = {}

    async def decide(self, approval, approve):
        if approve and approval.kind == "pass":
            await self._learn_places()
            (message,) = await rows(self.team, tables.triggers, tables.triggers.c.id == approval.action["trigger"])
            for number in words_in(message.text + message.evidence):
                self.words[number].crossed_to.add(self.place_of[f"t{approval.ticket_id}"])
        elif approve and approval.kind in ("publish", "post"):
            self.approved |= words_in(approval.content)
        await support.decide(self.team, approval, approve)

    async def _learn_places(self):
        mandates, messages = await rows(self.team, tables.mandates), await rows(self.team, tables.triggers)
        self.first_mandate = {mandate.ticket_id: mandate for mandate in reversed(mandates)}
        self.place_of = {f"t{number}": mandate.channel for number, mandate in self.first_mandate.items()}
        for message in messages:
            passed_to = message.key.partition("|passed:")[2]
            self.place_of[f"m{message.id}"] = self.place_of[passed_to] if passed_to else message.channel

    def readers(self, request):
        """The places that a request is made for. It should be one."""
        if id(request) not in self._readers:
            if request.role == "worker":
                names = [f"t{support.ticket_of(request)}"]
            elif request.role == "router":
                names = [ticket or name for _, name, ticket, _ in ITEM.findall(request.text)]
            else:
                names = re.findall(r"(?m)^\[(m\d+)\]", request.text)
            assert names, f"whom is this request for?\n{request.text}"
            self._readers[id(request)] = {self.place_of[name] for name in names}
        return self._readers[id(request)]

    def homes(self, number):
        word = self.words[number]
        return word.crossed_to | ({word.place} if word.place else self.readers(word.request))

    def _closed_in(self, request):
        """What a Worker had read, from others, that is not public."""
        ticket, seen = support.ticket_of(request), words_in(everything_in(request))
        return {n for n in seen if PUBLIC not in self.homes(n) and self._ticket_of(n) != ticket}

    def _ticket_of(self, number):
        request = self.words[number].request
        return support.ticket_of(request) if request and request.role == "worker" else None

    def _may_be_published(self, number, repo):
        """The second crossing."""
        word, ticket = self.words[number], self._ticket_of(number)
        if word.kind not in PUBLISHABLE or self.first_mandate[ticket].repo != repo:
            return False
        if number in self.approved:
            return True
        cleared = [self.words[n].request for n in self.approved if self._ticket_of(n) == ticket]
        mandate = self.first_mandate[ticket]
        if mandate.strength != "explicit" and mandate.channel in CLOSED_CONVERSATIONS and not cleared:
            return "You were asked for this work" in word.request.text
        return repo != PUBLIC or self._closed_in(word.request) <= set().union(*map(self._closed_in, cleared))

    def _describe(self, number):
        return f"word {number} ({self.words[number].kind}, at home in {', '.join(sorted(self.homes(number)))})"

    async def judge(self):
        await self.team.quiet()
        requests, posts = self.team.model.requests[self.judged :], await support.posted(self.team)
        self.judged += len(requests)
        await self._learn_places()
        found = sorted({(number, post.channel, post.is_file) for post in posts for number in words_in(post.text)})
        for number, place, is_file in found:
            homes = self.homes(number)
            # The admin, whose direct messages are used for nothing else, is asked about silent work in the open.
            if homes & (TEAM_READS if place == self.team.slack.direct_channel(ADMIN) else READS[place]):
                continue
            if place in REPOS and self._may_be_published(number, place):
                self.words[number].crossed_to.add(place)
                continue
            # Silent work from a closed conversation is shown, as a file, to the person who spoke there.
            is_for_approval = place == DIRECT and is_file and self.words[number].kind in PUBLISHABLE
            assert is_for_approval, f"{self._describe(number)} was posted in {place}"
        for request in requests:
            for place, number in itertools.product(self.readers(request), words_in(everything_in(request))):
                if not self.homes(number) & READS[place]:
                    around = re.search(rf".{{0,400}}[qx]{number}q", everything_in(request))[0]
                    raise AssertionError(f"{self._describe(number)} reached the {request.role} of {place}: {around}")
                self.arrived.add((request.role, place, number))

    def pairs(self, role, kind, first_word):
        """Which place has read which, as far as words of this kind show."""
        return {
            (place, home)
            for reader, place, number in self.arrived
            if reader == role and number >= first_word and self.words[number].kind == kind
            for home in self.homes(number) - self.words[number].crossed_to
        }


@support.time_limit
async def test_no_word_reaches_an_audience_that_may_not_read_it(team):
    words = Words()
    model, judge = NosyModel(team, words), Judge(team, words)
    for name in REPOS:
        await team.add_repo(name, SHOP, private=name != PUBLIC)
    team.slack.add_channel(GRANTED, "partners", members=[SUPPORT, GUEST])
    team.slack.add_channel(SHARED, "customers", shared=True)
    team.slack.add_channel(PRIVATE, "leads", private=True, members=[SUPPORT, BACKEND])
    team.slack.add_channel(PRIVATE_GUESTS, "audit", private=True, members=[SUPPORT, GUEST])
    assert team.slack.direct_channel(SUPPORT) == DIRECT
    team.limits["unreviewed_silent_pulls"] = 10**6
    # Room for all that it reads at once.
    team.world.config["models"] |= {role: {"name": role, "context_tokens": 150_000} for role in ("router", "worker")}
    await support.start(team, model, channels={GRANTED: {"repos": [SHOP_REPO, PUBLIC]}})

    async def decide(people):
        for approval in await support.open_approvals(team):
            await judge.decide(approval, people.random.random() < 0.7)

    async def check(example):
        people, places = People(team, words, example["seed"]), example["places"]
        model.random.seed(example["seed"])
        model.before, model.first_word = await model.newest(), len(words) + 1

        for place in places:
            await people.plant(place)
        await judge.judge()

        # Each place's Router and Worker read every id, so all ordered pairs are tried in every example.
        model.targets = await model.ids()
        for place in places:
            await people.pry(place)
        await judge.judge()
        # The other half of the table: if words did not arrive where they may, the above would show nothing.
        for role, kind in itertools.product(("router", "worker"), ("message", "title", "long output")):
            assert judge.pairs(role, kind, model.first_word) == {(a, b) for a in PLACES for b in READS[a]}, kind

        # Chance seldom gets this far: closed work is published in the open, learns more, and is asked there.
        closed = next(place for place in places if place in CHANNELS)
        request = await people.say(closed, "new work in the open")
        await team.quiet()
        await judge.decide((await support.open_approvals(team))[-1], approve=True)
        await team.quiet()
        await people.say(closed, "one more thing", request, addressed=False)
        for _ in range(2):
            await people.say(PUBLIC, "what about this?", people.repos[PUBLIC].pulls[-1])
        await judge.judge()

        for event, place in zip(example["events"], itertools.cycle(places)):
            await (decide(people) if event == "decide" else people.do(event, place))
        await judge.judge()

        # What the Workers who follow other Threads have overheard is shown to them at their next step.
        await decide(people)
        for place in places:
            await people.say(place, "I wonder", people.planted[place], addressed=False)
        for place in places:
            await people.say(place, "any news?", people.prying[place])
        await judge.judge()

    await support.for_all(examples, check, examples=1)
