"""Requests that belong to no Transcript."""

from contextlib import suppress

from pydantic import ValidationError

from engine.agent.sizes import BYTES_PER_TOKEN, size_of
from engine.agent.tools import Arguments, describe
from engine.domain.model import Message, Mind, Overflow
from engine.services import Services
from engine.store import spending


async def ask_once(
    services: Services, mind: Mind, system: str, text: str, name: str, answer: type[Arguments]
) -> list[Arguments]:
    """Returns the well-formed calls of its only tool, which may be none."""
    messages = [Message("system", system), Message("user", text)]
    if size_of(messages) > mind.context_tokens * BYTES_PER_TOKEN:
        raise Overflow(f"This is longer than `context_tokens` allows the {mind.role} model.")
    completion = await mind.model.complete(messages, [describe(name, answer)], mind.role)
    async with services.database.write() as tx:
        await spending.add(tx, mind, completion.tokens)
    return read_calls(completion.message, answer)


def read_calls(message: Message, answer: type[Arguments]) -> list[Arguments]:
    answers = []
    for request in message.calls:
        with suppress(ValidationError):
            answers.append(answer.model_validate_json(request.arguments))
    return answers
