import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.domain.redaction import Redactor
from engine.domain.wording import claims_pull_request, count_words, drop_unknown_pull_links, shorten


@pytest.mark.parametrize(
    "text, words", [("", 0), ("two  words\n", 2), ("修复错误", 2), ("修复了 the 错误。", 4), ("x" * 2501, 101)]
)
def test_counting(text, words):
    assert count_words(text) == words


@given(
    st.lists(st.sampled_from(["word", " ", ". ", "\n", "修", "。", "```", "x" * 40]), max_size=400), st.integers(5, 100)
)
def test_shortened_text_fits_and_is_the_start_of_the_original(pieces, words):
    text = "".join(pieces)
    short = shorten(text, words)
    assert count_words(short) <= words
    assert text.startswith(short.removesuffix("\n```").removesuffix("…"))


def test_a_cut_falls_after_a_sentence():
    assert shorten("It works. See v1.2 of the thing, which has more words", 7) == "It works."
    assert shorten("已经修复。" + "错误" * 50, 10) == "已经修复。"


@pytest.mark.parametrize(
    "text", ["The PR is ready.", "I've opened a pull request", "Done, PR #4 is up", "Here is the PR"]
)
def test_claims(text):
    assert claims_pull_request(text)


@pytest.mark.parametrize(
    "text", ["No PR was opened.", "I haven't opened a PR", "This came with PR #12.", "April is up"]
)
def test_not_claims(text):
    assert not claims_pull_request(text)


def test_only_known_pull_request_links_stay():
    known, other = "https://example.com/a/b/pull/1", "https://example.com/a/b/pull/12"
    assert drop_unknown_pull_links(f"{known} [x]({other})", {known}) == f"{known} [x]((unverified link removed))"


def test_recognisable_and_own_secrets_are_redacted_and_placeholders_are_not():
    redact = Redactor(["canary-19", "postgres", "not-needed"])
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + "A" * 64 + "\n-----END RSA PRIVATE KEY-----"
    for secret in ("canary-19", "xoxb-" + "1" * 20, "ghs_12345_" + "a" * 20 + ".b-c.d_e", "sk-proj-" + "a" * 30, key):
        assert redact(f"use {secret}, ok") == "use [redacted], ok"
    ordinary = "postgres is not-needed for the task-runner-with-a-very-long-name"
    assert redact(ordinary) == ordinary
