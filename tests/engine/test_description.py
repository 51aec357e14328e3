import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from engine.domain.markdown import inert, plain
from engine.worker.description import lay_out

markdown = MarkdownIt("commonmark").enable("table")
PIECES = [
    "@team", "&#64;", "fixes ", "Closes: ", "#12", "a/b#3", "![x](https://e.com/x)", "<img src=x>", "<!--", "[a]: /b",
    "# ", "\n", "\n\n", "`", "``", "```", "~~~", "\\", "|", "---", "===", "    ", "> ", "- ", "1. ", "*", "_", " ", "x",
    "[a](https://e.com)", "https://e.com/", "[skip ci]",
]  # fmt: skip


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_text_pings_closes_hides_loads_or_forges_a_heading(text):
    body = f"{inert(text)}\n\n## Validation"
    blocks = markdown.parse(body)
    spans = [span for block in blocks for span in block.children or ()]

    assert [blocks[place + 1].content for place, b in enumerate(blocks) if b.type == "heading_open"] == ["Validation"]
    assert not {token.type for token in blocks + spans} & {
        "image",
        "link_open",
        "html_inline",
        "html_block",
        "table_open",
    }
    assert not any(re.search(r"(?<!\w)@\w", span.content) for span in spans if span.type == "text")
    assert not re.search(r"(?i)\b(fixes|closes):? +(a/b)?#\d|\[skip ci\]", body)


def test_ordinary_prose_and_code_show_as_written():
    text = "`@cache` made __init__ return a < b, see https://e.com/a_b?x=1&y=2\n\n- **one**\n\n```py\n@cache\nx[0]\n```"
    assert markdown.render(inert(text)) == (
        "<p><code>@cache</code> made __init__ return a &lt; b, see https://e.com/a_b?x=1&amp;y=2</p>\n"
        "<ul>\n<li><strong>one</strong></li>\n</ul>\n"
        '<pre><code class="language-py">@cache\nx[0]\n</code></pre>\n'
    )


def test_a_title_closes_no_issue():
    assert plain("Fix #12 in the total") == "Fix issue #12 in the total"


def test_a_template_saved_on_windows_is_filled_like_any_other():
    sections = {"Problem": "P", "Cause": "C", "Change": "X", "Validation": "V"}
    template = "## Type of change\n- [ ] Bug\n<!--\n## Tests\n-->\nSummary\n-------\n"
    body = lay_out(sections, template, "F")
    assert lay_out(sections, template.replace("\n", "\r\n"), "F") == body
    assert " ".join(body.split()) == (
        "## Problem P ## Cause C ## Type of change - [ ] Bug Summary ------- X ## Validation V --- F"
    )
