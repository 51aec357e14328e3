"""Bare questions about what Hushfix knows and has decided. Code answers them from the store."""

from engine.domain.audience import TEAM
from engine.domain.errors import Refused
from engine.domain.policy import MODES
from engine.domain.source import Mark, SenderKind
from engine.domain.wording import MAX_WORDS, count_words, counted, one_line
from engine.domain.work import Outcome, StoredTrigger
from engine.memory import explanations, facts
from engine.services import Services
from engine.store import memories, triggers
from engine.store.database import Transaction
from engine.tickets import amendments, speech

_LISTED_MEMORIES = 1000
_LISTED_ON_FORGE = 60


async def answer(services: Services, tx: Transaction, name: str, argument: str, asked: StoredTrigger) -> bool:
    """False if it is not plain what is meant."""
    details, mark = "", Mark.DONE
    try:
        match name:
            case "memories":
                text, details = await _memories(services, tx, asked)
            case "forget":
                gone = [await facts.named(services, tx, asked, int(argument))]
                await facts.forget(tx, gone)
                text = facts.forgotten(gone)
            case "policy":
                text, details = _policy(services, asked)
            case _:
                text = await _why(services, tx, asked)
    except Refused as refusal:
        text, mark = str(refusal), Mark.FAILED
    if text:
        await triggers.decide(tx, asked.id, Outcome.ANSWERED, "by code", services.policy_version)
        await speech.say(
            services, tx, asked, text, audience=asked.audience, details=details, pays=[asked.id], mark=mark
        )
    return bool(text)


async def _memories(services: Services, tx: Transaction, asked: StoredTrigger) -> tuple[str, str]:
    viewer, is_chat = services.policy.viewer(asked.audience), services.is_chat(asked.key)
    if is_chat:
        found = await memories.newest(tx, viewer, _LISTED_MEMORIES)
    else:
        found = await memories.about(tx, viewer, asked.channel, _LISTED_ON_FORGE)
    if not found:
        return "I remember nothing yet that this conversation may see. Tell me “remember that …” to change that.", ""
    listing = "\n".join(f"- f{one.id}: {one_line(one.text, facts.LONGEST)} ({facts.origin(one)})" for one in found)
    advice = f"Tell me “forget f{found[0].id}” to delete one, or what is right instead."
    if not is_chat or count_words(f"{listing} {advice}") <= MAX_WORDS:
        return f"{listing}\n\n{advice}", ""
    return f"I remember {counted(len(found), 'thing')}; the attachment lists them. {advice}", listing


def _policy(services: Services, asked: StoredTrigger) -> tuple[str, str]:
    if not asked.audience.reads(TEAM):
        raise Refused("The Policy is only for the team. Ask me in a direct message.")
    version, mode = services.steering.version, services.policy.mode_in(asked.site)
    text = f"The mode here is {mode}: {MODES[mode]}. The whole Policy, version {version.id}, is attached."
    return text, f"```\n{amendments.described(services, version)}\n```"


async def _why(services: Services, tx: Transaction, asked: StoredTrigger) -> str:
    """Only where the thread leaves no doubt which message is meant."""
    viewer = services.policy.viewer(asked.audience)
    earlier = await triggers.before(tx, viewer, asked, limit=3) if asked.is_reply else []
    if len(earlier) != 1 or earlier[0].is_reply or earlier[0].is_request or earlier[0].sender_kind is SenderKind.SELF:
        return ""
    return explanations.explain(earlier[0], await explanations.ticket_of(tx, viewer, earlier[0]))
