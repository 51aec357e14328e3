"""What counts as a mention, and what Hushfix makes of Markdown and logs."""

import pytest
from markdown_it import MarkdownIt

from engine.domain.source import Attachment
from integrations.github import bodies, markers, words
from integrations.github.incoming.logs import useful_end


@pytest.mark.parametrize(
    "text",
    [
        "@hushfix",
        "Thanks, @HushFix.",
        "(@hushfix: look)",
        "**@hushfix** look",
        "请@hushfix修复",
        "> broken\r\n\r\n@hushfix look",
        "- one\n  - @hushfix look",
        "`code` @hushfix `code`",
        "<details>@hushfix look</details>",
        "<code>x</code> @hushfix",
        "@hushfix[bot] look",
    ],
)
def test_a_mention(text):
    assert words.mentions(text, {"hushfix"})


@pytest.mark.parametrize(
    "text",
    [
        "hushfix",
        "> @hushfix look",
        "> it said\n@hushfix look",
        "- > @hushfix look",
        "`@hushfix`",
        "``a ` @hushfix``",
        "```\n@hushfix\n```",
        "~~~\n@hushfix",
        "    @hushfix",
        "<!-- @hushfix -->",
        "a <!-- @hushfix --> b",
        "<!--\n\n@hushfix",
        "<blockquote>\n\n@hushfix\n\n</blockquote>",
        "a <code>@hushfix</code>",
        '<img alt="@hushfix">',
        "[@hushfix](https://example.com)",
        "https://example.com/@hushfix",
        "@hushfix-x",
        "@hushfixer",
        "@hushfix_x",
        "@hushfix/team",
        "team@hushfix.example",
        "@hushfix@example.com",
    ],
)
def test_no_mention(text):
    assert not words.mentions(text, {"hushfix"})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<!-- Describe it. -->\r\nIt breaks.\r\n", "It breaks."),
        ("a<!-- one\ntwo -->b `<!-- code -->`", "ab `<!-- code -->`"),
        ("```html\n<!-- code -->\n```\n\n<!-- open\n\nto the end", "```html\n<!-- code -->\n```"),
        ("> <!-- quoted -->\n> said", "> \n> said"),
        ("an arrow <!-- that never closes", "an arrow <!-- that never closes"),
    ],
)
def test_only_comments_that_a_reader_cannot_see_are_dropped(text, shown):
    assert words.visible(text) == shown


@pytest.mark.parametrize("text", ["```\nopen", "````\n" + "x\n" * 40_000 + "````"], ids=["open", "cut"])
def test_a_code_block_never_swallows_the_marker(text):
    body = bodies.post(text, "a --> b")
    assert len(body) <= markers.LONGEST_BODY
    assert markers.line_of(body) == markers.line("a --> b")
    assert "hushfix:" not in words.visible(body)


def test_an_attachment_cannot_leave_its_fence():
    text = "````\n</details>\n@everyone\n"
    body = bodies.attachment(Attachment("<b>.md", text.encode()), "m")
    assert [token.content for token in MarkdownIt().parse(body) if token.type == "fence"] == [text]
    assert "<b>" not in body


def test_a_log_ends_at_its_last_error_without_times_or_colours():
    lines = [
        *(f"step {n}" for n in range(5000)),
        "\x1b[31mFAILED\x1b[0m test_a",
        "##[error]Exit code 1.",
        "Cleaning up",
    ]
    end = useful_end("".join(f"2027-01-02T03:04:05.1234567Z {line}\r\n" for line in lines))
    assert end.endswith("step 4999\nFAILED test_a\n##[error]Exit code 1.")
    assert end.startswith("[The start of the log is left out.]\nstep ")
    assert 14_000 < len(end) <= 15_000


def test_a_log_begins_at_the_first_step_that_failed():
    steps = ["Run checkout\nfetched", "Run pytest\n##[error]Exit code 1.", "Run upload\n##[error]No files."]
    end = useful_end("".join(f"##[group]{step}\n" for step in steps))
    assert end.startswith("Run pytest") and end.endswith("No files.")
