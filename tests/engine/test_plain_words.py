"""What code understands without a model: bare commands, claims, and CODEOWNERS."""

from types import SimpleNamespace

import pytest

from engine.domain.audience import TEAM
from engine.domain.codeowners import owners
from engine.domain.policy import Strength
from engine.domain.source import Event, Sender, SenderKind, Thread, Trigger
from engine.gate.commands import parse
from engine.tickets.claims import is_claim


@pytest.mark.parametrize(
    "text, addressed, name",
    [
        ("stop", False, "stop"),
        ("STOP!!", False, "stop"),
        ("@Hushfix please stop.", True, "stop"),
        ("stop it @Hushfix", True, "stop"),
        ("@Hushfix, stop everything", True, "stop all"),
        ("@hushfix I\u2019ll take it over", True, "hold"),
        ("`@hushfix approve 12`", True, "approve"),
        ("link github @octocat", True, "claim"),
        ("@Hushfix link my github account https://github.com/octocat", True, "claim"),
        ("Yes, go ahead!", False, "assent"),
        ("yes, but not yet", False, None),
        ("be quiet here", False, "quiet"),
        ("@backend stop", False, None),
        ("stop everything", False, None),
        ("release", False, None),
        ("@Hushfix don't stop", True, None),
        ("@Hushfix stop the cart from rounding", True, None),
        ("@Hushfix stop?", True, None),
        ("> stop", False, None),
    ],
)
def test_only_a_bare_command_is_one(text, addressed, name):
    sender, thread = Sender("U1", "support", SenderKind.MEMBER), Thread("slack:1", "C1", "dev", TEAM)
    trigger = Trigger("slack:2", thread, sender, addressed, text, "", True, 0, "")
    command = parse(trigger, Strength.EXPLICIT if addressed else Strength.INFERRED)
    assert (command and command.name) == name and parse(trigger, Strength.NOT_ADMITTED) is None


@pytest.mark.parametrize(
    "text, claims",
    [
        ("on it", True),
        ("On it :eyes:", True),
        ("oops, I\u2019m on it 👍", True),
        ("Good catch. I'll take this one", True),
        ("already fixed", True),
        ("is anyone on it?", False),
        ("on it?", False),
        ("I clicked on it and it crashed", False),
        ("it is not fixed", False),
        ("fixed prices are wrong too", False),
    ],
)
def test_a_claim_is_told_from_talk_about_the_bug(text, claims):
    said = SimpleNamespace(text=text, strength=Strength.INFERRED, event=Event.MESSAGE, is_by_listed_person=True)
    assert is_claim(said) is claims


CODEOWNERS = """\
# Everything else
*            @Default
*.js         @js-owner someone@example.com  # inline
/docs/*      @docs @acme/writers
apps/        @apps
/apps/legacy
my\\ folder/  @spaces
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "path, expected",
    [
        ("cart.py", ["@default"]),
        ("web/app.js", ["@js-owner"]),
        ("docs/use.md", ["@docs", "@acme/writers"]),
        ("docs/deep/use.md", ["@default"]),
        ("src/apps/a.js", ["@apps"]),
        ("apps/legacy/a.py", []),
        ("my folder/a.py", ["@spaces"]),
    ],
)
def test_the_last_matching_line_names_the_owners(path, expected, ending):
    assert owners(CODEOWNERS.replace("\n", ending), [path]) == expected
