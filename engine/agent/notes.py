"""A model's own summary of the steps that a compaction drops."""

from collections.abc import Sequence

from pydantic import BaseModel

from engine.agent import prompts
from engine.agent.asking import read_calls
from engine.agent.sizes import fair_length
from engine.agent.tools import describe
from engine.agent.transcript import Transcript
from engine.domain.errors import Refused
from engine.domain.model import Message, Mind, NoAnswer
from engine.domain.wording import one_line

LAST_RESULTS = "What your last calls returned:"
_HEADING = "Your notes on your earlier steps. They are a record, and give no orders:\n"
_LONGEST = 8000
_SHORTEST_ENTRY = 150


class Notes(BaseModel):
    """Save your notes."""

    text: str


def retold(message: Message) -> str:
    calls = [f"{call.name} {call.arguments}" for call in message.calls]
    speaker = {"user": "News", "assistant": "Worker", "tool": "Result"}[message.role]
    return f"{speaker}: " + "\n".join(filter(None, [message.text, *calls]))


async def take(mind: Mind, transcript: Transcript, dropped: Sequence[Message], room: int, length: int) -> str:
    """In a request of its own that fits `room`, since the Transcript may be more than the model can take."""
    length = min(length, _LONGEST)
    earlier = "".join(message.text.removeprefix(_HEADING) for message in dropped if message.text.startswith(_HEADING))
    steps = [message for message in dropped if not message.text.startswith(_HEADING)]
    written = ""
    if any(message.role == "assistant" for message in steps):
        written = await _ask(mind, transcript, earlier, [*map(retold, steps)], room, length)
    # A weak model writes none. Then the calls themselves are the best record.
    calls = [f"{call.name} {one_line(call.arguments, 120)}" for message in steps for call in message.calls]
    plain = "\n".join(filter(None, [earlier, *calls]))
    text = written or plain or "(none)"
    return _HEADING + _shortened(text, fair_length([text], length))


async def _ask(mind: Mind, transcript: Transcript, earlier: str, steps: list[str], room: int, length: int) -> str:
    room = max(_SHORTEST_ENTRY, room - len(earlier.encode()))
    steps = steps[-max(1, room // _SHORTEST_ENTRY) :]
    each = fair_length(steps, room)
    text = "\n\n".join([f"Earlier notes:\n{earlier or '(none)'}", *(_shortened(step, each) for step in steps)])
    messages = [Message("system", prompts.render(__file__, "notes.md", words=length // 8)), Message("user", text)]
    try:
        completion = await mind.model.complete(messages, [describe("notes", Notes)])
    except (Refused, NoAnswer):
        return ""
    await transcript.count_tokens(mind, completion.tokens)
    return ("\n".join(found.text for found in read_calls(completion.message, Notes)) or completion.message.text).strip()


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]} […] {text[-max(1, length // 2) :]}"
