"""What a message brings along from elsewhere: links, forwards, tables, and a thread's past."""

import pytest

from engine.domain.errors import Unavailable


@pytest.fixture
def secret(slack):
    slack.add_channel("C2", "leads", private=True, members=["U1"])
    return slack.add_message("U1", "C2", "<@UBOT> the plan", files=[("plan.txt", b"step one")])


async def test_links_are_fetched_under_their_own_audience_replies_too(slack, bot, secret):
    reply = slack.add_message("U1", "C2", "a reply", thread=secret)
    links = [slack.permalink(message) for message in (secret, reply, secret)]

    trigger = await bot.hears("U1", "C1", f"see {links[0]}, <{links[1]}|this> and <{links[2]}>")

    assert trigger.details.links == (bot.key_of(secret), bot.key_of(reply))
    fetched = [await bot.source.fetch(key) for key in trigger.details.links]
    assert [(t.key, t.url, t.text) for t in fetched] == [
        (bot.key_of(secret), links[0], "@Hushfix the plan"),
        (bot.key_of(reply), links[1], "a reply"),
    ]
    assert {(t.thread.key, str(t.thread.audience)) for t in fetched} == {(bot.key_of(secret), "private:C2")}


async def test_only_five_links_count_and_none_to_another_workspace(slack, bot):
    old = [slack.add_message("U2", "C1", str(number)) for number in range(7)]
    foreign = slack.permalink(old[0]).replace("standin.", "other.")

    trigger = await bot.hears("U1", "C1", " ".join([foreign, *map(slack.permalink, old[1:])]))

    assert trigger.details.links == tuple(map(bot.key_of, old[1:6]))


async def test_what_is_gone_or_out_of_sight_is_none_but_an_outage_is_not(slack, bot, secret):
    root = slack.add_message("U1", "C1", "root")
    gone, kept = (slack.add_message("U1", "C1", text, thread=root) for text in ("gone", "kept"))
    await slack.delete(gone)
    await slack.delete(root)
    await slack.leave("UBOT", "C2")

    assert [await bot.source.fetch(bot.key_of(message)) for message in (root, gone, secret)] == [None] * 3
    slack.fail("conversations.replies", 500)
    with pytest.raises(Unavailable):
        await bot.source.fetch(bot.key_of(kept))


async def test_a_preview_of_another_channels_message_is_no_evidence(slack, bot, secret):
    message = await slack.say("U1", "C1", f"see {slack.permalink(secret)}")
    [preview] = message.raw["attachments"]
    assert "the plan" in preview["text"]
    as_share = [preview | {"is_share": True}, {"indent": True, "text": "its own attachment"}]

    seen = [*bot.intake.amended, *await bot.source.history(bot.key_of(message))]
    seen.append(await bot.hears("U1", "C1", slack.permalink(secret), attachments=as_share))

    assert [(trigger.evidence, trigger.details.files) for trigger in seen] == [("", ())] * 3


async def test_a_preview_from_the_same_channel_is_evidence(slack, bot):
    await slack.say("U1", "C1", slack.permalink(slack.add_message("U2", "C1", "<@UBOT> it broke")))

    [trigger] = bot.intake.amended
    assert (trigger.evidence, trigger.addressed) == ("Linked message from backend:\n@Hushfix it broke", False)


async def test_a_forward_is_evidence_with_its_files_and_addresses_nobody(slack, bot, secret):
    trigger = await bot.hears("U1", "C1", "fyi", forward=secret)

    assert (trigger.text, trigger.addressed, trigger.details.links) == ("fyi", False, ())
    assert trigger.evidence == "Forwarded from support:\n@Hushfix the plan\nFile: plan.txt\n> step one"
    assert [await bot.source.download(file) for file in trigger.details.files] == [b"step one"]


async def test_a_pasted_table_keeps_its_columns(bot):
    rows = [["input", "note", "total"], ["a|b", "", 0], ["two\nlines", "ok", 1.5]]

    assert (await bot.hears("U1", "C1", "wrong totals", table=rows)).evidence.splitlines() == [
        "| input | note | total |",
        "| --- | --- | --- |",
        r"| a\|b |  | 0 |",
        "| two lines | ok | 1.5 |",
    ]


@pytest.mark.parametrize(("replies", "seconds_apart", "most_calls"), [(450, 60, 3), (5000, 60, 10), (5000, 1, 15)])
async def test_a_mention_deep_in_an_old_thread(slack, bot, replies, seconds_apart, most_calls):
    age = 5000 * 60 + 60
    root = slack.add_message("U2", "C1", "root", age=age)
    for number in range(replies):
        slack.add_message("U2", "C1", str(number), thread=root, age=age - number * seconds_apart)

    asked = await bot.hears("U1", "C1", "<@UBOT> fix this", thread=root)
    history = await bot.source.history(asked.thread.key)

    assert [trigger.text for trigger in history] == ["root", *map(str, range(replies - 29, replies)), asked.text]
    assert sum(call.method == "conversations.replies" for call in slack.calls) <= most_calls
