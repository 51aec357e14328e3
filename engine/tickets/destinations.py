"""Where words really go. It is decided as they leave, since a channel may have changed while they waited."""

from engine.domain.audience import TEAM, Audience
from engine.domain.errors import Refused
from engine.domain.source import Post
from engine.domain.wording import one_line
from engine.services import Services
from engine.store import threads, triggers
from engine.store.effects import Effect
from engine.store.threads import StoredThread
from engine.tickets import speech

_CHANGED = "Who can read this has changed since I began"


async def resolve(services: Services, effect: Effect) -> str | None:
    """The key to send to, or None if nobody may be told."""
    key = effect.lane
    thread = await _thread(services, key)
    if thread and (reply_in := services.policy.channel(thread.channel).reply_in):
        key = thread.mirror or await _open_mirror(services, effect, thread, reply_in)
        thread = await _thread(services, key)
    if not effect.payload.get("audience"):
        return key
    audience = Audience.parse(effect.payload["audience"])
    if thread and thread.muted:
        if "person" not in effect.payload:
            return None
        if direct := await _direct(services, effect, audience):
            return direct
    if await _may_read(services, key, audience):
        return key
    direct = await _direct(services, effect, audience)
    await _explain(services, effect, thread.channel if thread else key, is_diverted=direct is not None)
    return direct


async def _thread(services: Services, key: str) -> StoredThread | None:
    async with services.database.read() as reader:
        return await threads.known(reader, key)


async def _may_read(services: Services, key: str, audience: Audience) -> bool:
    return services.policy.reads(await services.source_of(key).audience(key), audience)


async def _direct(services: Services, effect: Effect, audience: Audience) -> str | None:
    if "person" not in effect.payload or not services.is_chat(effect.lane):
        return None
    key = services.chat.top_level(effect.payload["person"])
    return key if await _may_read(services, key, audience) else None


async def _explain(services: Services, effect: Effect, channel: str, is_diverted: bool) -> None:
    async with services.database.write() as tx:
        text = (
            f"I kept a message out of {channel}, because people can read there now who could not when the work began."
        )
        await speech.tell_admins(services, tx, f"withheld:{channel}:{speech.today()}", text)
        if "person" in effect.payload:
            outcome = "I have answered by direct message." if is_diverted else "I cannot answer here. Please ask anew."
            once = f"withheld:{effect.lane}:{speech.today()}"
            await speech.say(services, tx, effect.lane, f"{_CHANGED}, so {outcome}", once=once)


async def _open_mirror(services: Services, effect: Effect, thread: StoredThread, reply_in: str) -> str:
    chat, marker = services.chat, f"mirror-{effect.marker}"
    top = chat.top_level(reply_in)
    if not await _may_read(services, top, TEAM):
        raise Refused(f"{reply_in} has guests or outsiders, so it cannot be the `reply_in` of {thread.channel}.")
    async with services.database.read() as reader:
        about = await triggers.newest_request(reader, thread.id)
    introduction = (
        f"About {about.url} in {about.channel_name}:\n> {one_line(about.text)}" if about else "About a thread:"
    )
    found = await chat.find(top, marker, effect.created_at) if effect.attempts else None
    key = chat.thread_under(top, found or await chat.send(top, Post(introduction), marker))
    async with services.database.write() as tx:
        await threads.update(tx, effect.lane, mirror=key)
    return key
