import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.domain import terms


def shared(text, words):
    """The telling terms of the query that the text has."""
    weights = terms.wanted(words).weights
    return {term for term in terms.indexed(terms.terms_of(text)) if weights.get(term, 0) > terms.FILLER_WEIGHT}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("see parseInvoiceTotal()", "parse_invoice_total"),
        ("see parse_invoice_total", "parseinvoicetotal"),
        ("see parseInvoiceTotal", "invoices"),
        ("an HTTPServer", "http"),
        ("in src/billing/invoice.py:12", "invoice.py"),
        ("net::ERR_CONN_RESET", "err_conn_reset"),
        ("code E1234.", "e1234"),
        ("requests-2.31.0.tar.gz", "2.31.0"),
        ("since 2.3.1", "v2.3.1"),
        ("(acme/api#12)", "acme/api#12"),
        ("at 9fceb02d0ae598e95dc970b74767f19372d61af8", "9fceb02"),
        ("on GitHub", "github"),
        ("\x1b[31mFAILED\x1b[0m", "failing"),
        ("Café Zürich, Łódź", "cafe ZURICH lodz"),
        ("it broke the retries", "breaking retry"),
        ("发票金额不对", "金额"),
        ("消费税不对", "税"),
        ("调用API超时", "api"),
        ("ﾛｸﾞｲﾝできません", "ログイン"),
        ("결제가 실패했습니다", "결제"),
        ("ОШИБКА оплаты", "ошибка"),
        ("भुगतान विफल", "भुगतान"),
        ("การชำระเงินล้มเหลว", "ชำระ"),
    ],
)
def test_a_text_has_every_telling_term_of_the_query(text, words):
    telling = {term for term, weight in terms.wanted(words).weights.items() if weight > terms.FILLER_WEIGHT}
    assert telling and shared(text, words) == telling


def test_a_whole_name_counts_for_more_than_its_parts():
    assert shared("total of the invoice to parse", "parseInvoiceTotal") < shared(
        "parseInvoiceTotal", "parseInvoiceTotal"
    )
    assert not shared("v2.1.3", "v2.3.1")


def test_the_filler_of_a_vague_question_tells_nothing():
    question = "what was that thing we had a while ago, I can't remember, with refunds?"
    assert shared(question, question) == {"refund"}


def test_both_ends_of_a_huge_text_are_kept_and_a_huge_query_is_cut():
    log = "started " + "".join(f"line{number} " for number in range(200_000)) + "segfault"
    assert len(shared(log, "started segfault")) == 2 and len(terms.terms_of(log)) < 3 * terms.MAX_TEXT
    assert len(terms.wanted(log).weights) == terms.MAX_QUERY_TERMS


def test_an_excerpt_shows_where_most_of_the_query_is():
    text = "The refund is late.\n" + "Nothing here. " * 40 + "Refunds were\ncharged twice. " + "Nothing more. " * 40
    shown = terms.excerpt(text, "refund charge twice", 60)
    assert shown[0] == shown[-1] == "…" and "Refunds were charged twice." in shown
    assert terms.excerpt(text, "absent", 24) == "The refund is late.…"
    assert terms.excerpt(" short\ntext ", "absent", 24) == "short text"
    assert "发票金额" in terms.excerpt("今天天气很好" * 30 + "发票金额不对" + "明天再说" * 30, "发票金额", 20)


@given(st.text(), st.text(), st.integers(0, 30))
def test_any_text_has_terms_and_an_excerpt_that_fits(text, words, size):
    assert terms.terms_of(text).split("\n") == [terms.terms_of(text)]
    assert set(terms.wanted(text).weights) <= terms.indexed(terms.terms_of(text))
    shown = terms.excerpt(text, words or text[-5:], size)
    assert len(shown) <= size and "\n" not in shown
