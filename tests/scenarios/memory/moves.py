"""Scripted models for stories whose requests do not simply grow step by step."""

from integrations.standins.model import call
from integrations.standins.model.script import open_items


class Desk:
    """Plays the moves given for a phrase in a request, one a step. Each is a function of the request and the item."""

    def __init__(self, team):
        self._team = team
        self._plans = {}
        self._current = None
        team.script.overrides["router"] = self

    def on(self, phrase, *moves):
        self._plans[phrase] = moves

    async def ask(self, words, *moves, **options):
        """Returns the mention, and all that the Router was sent for it."""
        before = len(self._team.model.asked("router"))
        self.on(words, *moves)
        mention = await self._team.mention(words, **options)
        await self._team.quiet()
        del self._plans[words]
        return mention, self._team.model.asked("router")[before:]

    def __call__(self, request):
        if "Still open" not in request.news:
            found = [(name, words) for kind, name, words in open_items(request) if kind == "REQUEST"]
            plans = ((name, iter(moves)) for name, words in found for key, moves in self._plans.items() if key in words)
            self._current = next(plans, None)
        if self._current is None:
            return None
        name, moves = self._current
        return next(moves, replying("That is all."))(request, name)


def replying(text, **more):
    return lambda _request, item: call("reply", items=[item], text=text, **more)


def calling(tool, **arguments):
    return lambda _request, _item: call(tool, **arguments)


def citing(tool, **arguments):
    return lambda _request, item: call(tool, item=item, **arguments)


def together(first, *rest):
    return lambda request, item: sum((move(request, item) for move in rest), first(request, item))


def changing(key, value=None, action="set"):
    return citing("change_policy", changes=[{"key": key, "value": value, "action": action}])


def playing(team, *moves):
    """By the order of requests, since a compaction changes how many steps a request shows."""
    remaining = iter(moves)

    def play(request):
        move = next(remaining)
        return move(request) if callable(move) else move

    team.script.story("discount")
    team.script.overrides["worker"] = play
