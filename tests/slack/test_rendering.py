"""Markdown on its way out, judged by the stand-in's rules."""

import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bot.slack.posts import marked_post
from bot.slack.rendering import render
from integrations.standins.slack import blocks, markup


def shown(markdown):
    return markup.shown_blocks([render(markdown).block], str)


def links(markdown):
    return [node for node in markup.walk(render(markdown).block) if node.get("type") == "link"]


@pytest.mark.parametrize(
    "text",
    [
        "f(**a, **b) and g(*args, **kwargs)",
        "2*3*4 and a**2 + b**2",
        "src/*/tests/*.py",
        "__init__, _private_ and snake_case_name",
        r"C:\dir\_x and \\host\share\*",
        "&amp; &lt; &#60; <b>List<int></b>",
        "handlers[0](event) and [x](javascript:alert(1))",
        "[id]: https://docs.example",
        "title\n===\n\n---",
        "<https://evil.example|https://good.example> <!subteam^S1>",
        "one\ntwo\n\nthree",
        "| a | b |\n|---|---|\n| 1 | 2 |",
        "#",
    ],
)
def test_shows_as_written(text):
    assert shown(text) == text


def test_styles():
    [section] = render("**bold** *slanted* ~~gone~~ `a*b`").block["elements"]
    styled = {part["text"]: list(part["style"]) for part in section["elements"] if "style" in part}
    assert styled == {"bold": ["bold"], "slanted": ["italic"], "gone": ["strike"], "a*b": ["code"]}


def test_structure():
    text = "# Cause\n\n3. first\n   - inner\n4. second\n\nthen\n\n> quoted\n\n```\n  kept\n```"

    assert shown(text) == "Cause\n\n3. first\n    • inner\n4. second\n\nthen\nquoted\n  kept"
    kinds = [part["type"].removeprefix("rich_text_") for part in render(text).block["elements"]]
    assert kinds == ["section", "quote", "preformatted"]


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("See https://ci.example/run?a=1&b=2.", "https://ci.example/run?a=1&b=2"),
        ("(https://git.example/__init__.py)", "https://git.example/__init__.py"),
        ("https://wiki.example/Mutex_(lock), yes", "https://wiki.example/Mutex_(lock)"),
        ("**https://ci.example**", "https://ci.example"),
    ],
)
def test_a_bare_url_becomes_a_link(text, url):
    assert [link["url"] for link in links(text)] == [url]


@pytest.mark.parametrize("image", ["", "!"])
def test_a_label_never_hides_the_destination_and_no_image_loads(image):
    text = f"{image}[good.example](https://evil.example/?a=1&b=2)"

    assert shown(text) == "good.example (https://evil.example/?a=1&b=2)"
    assert links(text) == [{"type": "link", "url": "https://evil.example/?a=1&b=2"}]


def test_what_does_not_fit_is_cut_and_counted():
    kept, notice = shown("x" * 50_000).split("\n")
    assert notice == f"[{50_000 - len(kept)} more characters do not fit in a Slack message]"
    assert len(kept) > 11_000


FRAGMENTS = [
    *("<!here>", "<!channel|x>", "<@U2>", "<!subteam^S1>", "@everyone", "&lt;!here&gt;", "<", ">", "&"),
    *(
        "*",
        "**",
        "_",
        "~~",
        "`",
        "```",
        "\n",
        "\n\n",
        "> ",
        "- ",
        "1. ",
        "# ",
        "    ",
        " ",
        "\\",
        "\0",
        "\ud800",
    ),
    *("[", "](", ")", "![", "https://", "https://a.example/", "[]()", "|"),
]
hostile_text = st.builds(
    lambda pieces, times: "".join(pieces) * times,
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=25),
    st.sampled_from([1] * 15 + [400]),
)


@settings(max_examples=300)
@given(hostile_text)
@example("*" * 3000 + "a" + "*" * 3000)
@example("https://a.example/" + "a" * 4000)
@example("`a` " * 5000)
def test_no_text_notifies_anyone_or_is_invalid(text):
    post = marked_post(text, "marker", approval_id=1)

    assert markup.notified(post) == set()
    assert blocks.problem_with(post["blocks"]) is None
    assert len(json.dumps(post["blocks"], ensure_ascii=False)) <= blocks.MAX_SERIALISED_LENGTH
    assert 0 < len(post["text"].encode()) <= 4000
    assert not re.search("[<>]", post["text"])
    assert not any("text" in link for link in links(text))
