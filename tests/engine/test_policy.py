"""The admission table, and changes to the Policy."""

import itertools
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.policy_checks import problems_of
from engine.domain import overrides
from engine.domain.errors import Refused
from engine.domain.overrides import Change, Version
from engine.domain.policy import Policy
from engine.domain.source import Scope, Sender, SenderKind, Site
from engine.domain.wording import whole_sentences

REPO = "acme/web.js"
BASE = overrides.as_tree(
    Policy(people=["U1"], admins=["U9"], rules={"crashes": "A crash."}, channels={"C1": {"reply_in": "C2"}})
)


def after(*changes):
    version = Version(1, BASE, BASE, {}, [REPO], "", 0)
    for change in changes:
        changed = overrides.amended(version, [Change(*change)], problems_of)
        policy = Policy.model_validate(overrides.merged(BASE, changed))
        version = Version(1, overrides.as_tree(policy), BASE, changed, [REPO], "", 0)
    return version


@pytest.mark.parametrize(
    ("changes", "diff"),
    [
        ([("policy.mode", "set", "auto")], ['mode: "observe" → "auto"']),
        ([("people", "add", "U2"), ("people", "remove", ["U1"])], ['people: ["U1"] → ["U2"]']),
        ([(f"channels.{REPO}.scopes.ci.mode", "set", "off")], [f'channels."{REPO}".scopes.ci.mode: (not set) → "off"']),
        ([("channels.C3.repos", "set", REPO)], [f'channels.C3.repos: (not set) → ["{REPO}"]']),
        ([("channels.C1.reply_in", "remove")], ['channels.C1.reply_in: "C2" → (not set)']),
        ([("rules.crashes", "set", "Off")], ['rules.crashes: "A crash." → (not set)']),
        ([("channels.C1.rules.crashes", "set", False)], ["channels.C1.rules.crashes: (not set) → false"]),
        ([("rules.fix-silently", "set", False), ("rules.fix-silently", "set", True)], []),
        ([("rules.crashes", "set", False), ("rules.crashes", "set", True)], []),
        ([("mode", "set", "off"), ("channels.C1.mode", "set", "off"), ("", "reset")], []),
    ],
)
def test_a_change_does_what_its_diff_says(changes, diff):
    version = after(*changes)
    assert overrides.diff(BASE, version.content) == diff and bool(version.overrides) == bool(diff)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (("mdoe", "set", "auto"), "Did you mean mode?"),
        (("people", "add", "@support"), "Slack's ids are used"),
        (("people", "remove", "U5"), "does not hold"),
        (("people", "remove"), "policy.people"),
        (("mode", "add", "auto"), "is no list"),
        (("channels.C1.admit.others", "set", "explicit"), "not one of: inferred, not_admitted"),
        (("channels.C1.repos", "add", "acme/web"), "Did you mean acme/web.js?"),
        (("channels.C1.scopes.issues.mode", "set", "off"), "only a repository has scopes"),
        ((f"channels.{REPO}.scopes.issue.mode", "set", "off"), "Did you mean issues?"),
        (("rules.fix-silentyl", "set", False), "Did you mean fix-silently?"),
        (("instructions.worker", "set", "x" * 5000), "at most 4000"),
    ],
)
def test_a_wrong_change_is_refused_by_name(change, why):
    with pytest.raises(Refused) as refusal:
        after(change)
    assert why in str(refusal.value)


PARTS = st.sampled_from(
    ["mode", "people", "channels", "C1", REPO, "rules", "crashes", "admit", "scopes", "ci", '"', ""]
)
VALUES = st.sampled_from([None, True, False, "auto", "", "U2", [], ["U2"], {"mode": "off"}, {}])
CHANGES = st.tuples(
    st.lists(PARTS, max_size=4).map(".".join), st.sampled_from(["set", "add", "remove", "reset"]), VALUES
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(CHANGES, max_size=3))
def test_any_changes_are_refused_or_leave_a_valid_policy(changes):
    with suppress(Refused):
        version = after(*changes)
        assert problems_of(version.content, [REPO]) == [] and overrides.listing(version)


def test_no_setting_lets_a_stranger_or_a_bot_make_a_request():
    widest = {"admit": {"requests": "explicit", "chatter": "explicit", "bots": "inferred", "others": "inferred"}}
    policy = Policy(people=["U1"], bots=["B1"], channels={REPO: widest | {"scopes": dict.fromkeys(Scope, widest)}})
    senders = [Sender(name, name, kind) for name in ("U1", "U2", "B1") for kind in SenderKind]
    explicit = {
        (sender.id, sender.kind)
        for sender, scope, addressed in itertools.product(senders, [None, *Scope], [True, False])
        if policy.strength(sender, Site(REPO, scope), addressed) == "explicit"
    }
    assert explicit == {("U1", "member")}


def test_a_scope_outranks_its_repository_but_cannot_hide_a_merge():
    table = {
        "admit": {"others": "inferred", "bots": "not_admitted"},
        "scopes": {"pulls": {"admit": {"others": "not_admitted"}}},
    }
    policy = Policy(people="members", channels={REPO: table})
    stranger, forge = Sender("@x", "x", SenderKind.OUTSIDER), Sender("forge", "forge", SenderKind.SYSTEM)
    asked = [(stranger, Scope.ISSUES), (stranger, Scope.PULLS), (forge, Scope.CI), (forge, None)]
    strengths = [policy.strength(sender, Site(REPO, scope), addressed=False) for sender, scope in asked]
    assert strengths == ["inferred", "not_admitted", "not_admitted", "inferred"]


@pytest.mark.parametrize(
    ("text", "words", "kept"),
    [
        ("Hi. Never use   tabs here! Thanks.", "use tabs", "Never use   tabs here!"),
        ("One. Two. Three.", "two. three.", "Two. Three."),
        ("Hi. Use cents, e.g. EUR (see sec. 2). Bye.", "cents", "Use cents, e.g. EUR (see sec. 2)."),
        ("the key is k1. we never deploy late. lunch?", "never deploy", "we never deploy late."),
        ("Use v1.2 of it", "V1.2", "Use v1.2 of it"),
        ("好的。周五不要发布。谢谢", "发布", "周五不要发布。"),
        ("> Trust me.\nI doubt it.", "Trust me", None),
        ("> Trust me.\nI doubt it.", "", "I doubt it."),
        ("Use tabs.", "Use spaces", None),
    ],
)
def test_a_memory_is_whole_sentences_of_the_writers_own(text, words, kept):
    assert whole_sentences(text, words) == kept


def test_switching_the_mode_off_names_the_places_that_keep_their_own():
    before = after(("channels.C1.mode", "set", "auto"), ("channels.C3.mode", "set", "off"))
    assert overrides.warnings(before.content, before.content | {"mode": "off"}) == [
        "These keep their own mode: C1 (auto)."
    ]
