"""The chain of recall, in a store with a year of traffic."""

import re

import pytest

from bench import history
from engine.store.search import index
from integrations.standins.model import call
from integrations.standins.model.script import id_of
from tests.scenarios.memory.moves import Desk, calling, replying
from tests.scenarios.team import REVIEWER

SIMILAR = [
    ("Round invoice totals half up", "invoice totals are a cent off when there are three lines"),
    ("Show invoice totals with two decimals", "the invoice total shows as 12.5 in the PDF"),
    ("Include shipping in the invoice total", "the invoice total leaves out shipping"),
    ("Stop taxing gift cards on invoices", "gift cards get VAT on the invoice, so the total is wrong"),
    ("Fix the total of credit notes", "a credit note for an invoice has a positive total"),
    ("Use the order's exchange rate on invoices", "invoices in dollars use today's rate, customers see a wrong amount"),
    ("Put the euro sign after the amount", "German customers get invoices with the currency sign on the wrong side"),
    ("Number invoices without gaps", "invoice numbers skip one when a payment fails"),
    ("Send each invoice once", "customers were mailed the same invoice twice"),
    ("Print Japanese addresses on invoices", "the address is empty boxes on the invoice PDF"),
    ("Apply coupons before tax on invoices", "the invoice amount is too high with a coupon"),
    ("Prorate invoices after a plan change", "the invoice after an upgrade charges the whole month"),
    ("Count refunds in the monthly invoice total", "monthly invoice totals ignore refunds"),
    ("Round Swiss invoices to five centimes", "invoice totals in francs must be rounded differently"),
    ("Keep thousands separators in invoice exports", "big invoice amounts break the CSV export"),
    ("Date invoices in the customer's time zone", "invoices for customers in Sydney carry yesterday's date"),
    ("Sum invoice lines as decimals", "invoice total 0.30000000000000004"),
    ("Allow invoices with a total of zero", "a free order crashes the invoice job"),
    ("Do not charge paid invoices again", "customers were charged for an invoice that they had paid"),
]
WANTED = {
    "title": "Do not scale zero-decimal currencies",
    "request": "a customer in Tokyo got an invoice over 450,000 yen for a 4,500 yen order",
    "summary": "Amounts in JPY were multiplied by 100 like cents. Currencies without minor units are now left alone.",
    "review": "Please take the exponent from the ISO 4217 table rather than listing currencies by hand.",
}
QUESTION = "what was that thing a while back where invoices in yen came out way too big for some customer?"


@pytest.mark.timeout(400)
async def test_a_vague_question_leads_to_the_right_old_ticket_and_its_review(team):
    async with team.database() as database:
        await database.migrate()
        await history.fill(database, triggers=100_000, tickets=1980)
        wanted = await history.add_ticket(database, days_ago=230, **WANTED)
        for age, (title, request) in enumerate(SIMILAR, start=1):
            await history.add_ticket(
                database, title=title, request=request, summary=title, review="Please add a test.", days_ago=17 * age
            )
        await index.catch_up(database)
    team.limits["chatter_days"] = 400
    await team.start()
    desk = Desk(team)

    mention, (first, found, ticket, pull) = await desk.ask(
        QUESTION,
        calling("search", words=QUESTION),
        calling("read", id=f"t{wanted}"),
        lambda request, _item: call("read", id=re.search(r"with the reviews: (p\d+)", request.news)[1]),
        replying("That was the yen fix."),
    )

    assert WANTED["title"] not in first.text and first.tokens < 8000
    assert f"t{wanted}" in re.findall(r"(?m)^\[(\w+)\]", found.news)[:5]
    assert WANTED["request"] in ticket.news and WANTED["review"] in pull.news
    assert [reply.text for reply in team.replies(mention)] == ["That was the yen fix."]

    said = ["在结账页面优惠券过期了还能用", "KeyError: 'qx_region' in resolveTariffZone (tariffs/zones.py)"]
    for text in said:
        await team.slack.say("U2", "C2", text)
    for text, words in [(0, "优惠券过期"), (1, "resolve_tariff_zone"), (1, "KeyError: 'qx_region'"), (1, "zones.py")]:
        _, (_, hits, *_) = await desk.ask("look it up", calling("search", words=words, kind="thread"))
        assert said[text] in hits.news, words

    # A link that the Source gave survives in a reply, and one that the model made up does not.
    theirs = await team.repo.propose(REVIEWER, {"zones.py": "ZONES = 3\n"}, title="Rework the qx tariff zones")
    await team.quiet()
    mention, _ = await desk.ask(
        "who reworked the zones",
        calling("search", words="rework qx tariff zones"),
        lambda request, _item: call("read", id=id_of(request, "Rework the qx")),
        replying(f"See {theirs.url} or {theirs.url}7"),
    )
    assert team.replies(mention)[0].text == f"See {theirs.url} or (unverified link removed)"
