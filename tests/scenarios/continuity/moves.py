"""Steps of a scripted Worker or Router that depend on what it is shown."""

from integrations.standins.model import call
from integrations.standins.model.script import id_of, open_items
from tests.scenarios.team import submit

TEST = "tests/test_discount.py"


def write(path, text):
    return call("write_file", path=path, text=text)


def resubmit(**texts):
    return submit(TEST, **texts)


def answering(words, text, **more):
    return lambda request: call("answer", message=id_of(request, words), text=text, **more)


def handing_back(words):
    return lambda request: call("hand_back", message=id_of(request, words), reason="It is another matter.")


def both(*moves):
    def play(request):
        first, *rest = (move(request) if callable(move) else move for move in moves)
        return sum(rest, first)

    return play


def routing(**by_word):
    """A Router that takes the given action on a request with that word, and otherwise plays the script."""

    def play(request):
        for kind, name, words in open_items(request):
            for word, action in by_word.items():
                if kind == "REQUEST" and word in words:
                    return call("route", actions=[{"item": name} | action])
        return None

    return play
