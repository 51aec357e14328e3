"""Reads the tokens that a request took, from whichever counts the server gives."""

import json
from collections.abc import Iterable

from engine.domain.model import Message, Tokens
from integrations.models.wire import Question, declaration_of

_CHARACTERS_PER_TOKEN = 3
_MOST_TOKENS = 100_000_000
_INPUT = ("usage.prompt_tokens", "usage.input_tokens")
_OUTPUT = ("usage.completion_tokens", "usage.output_tokens")
_CACHED = (
    "usage.prompt_tokens_details.cached_tokens",
    "usage.input_tokens_details.cached_tokens",
    "usage.prompt_cache_hit_tokens",  # DeepSeek
    "timings.cache_n",  # older llama.cpp
)


def tokens_of(answer: object, question: Question, said: Message) -> Tokens:
    """Estimates what is missing: a server that counts nothing must not thereby lift the cap on tokens."""
    total = _count(answer, "usage.total_tokens")
    written = _count(answer, *_OUTPUT) or _estimate([said])
    read = (
        _count(answer, *_INPUT)
        or max(total - written, 0)
        or _estimate(question.messages, json.dumps([*map(declaration_of, question.tools)]))
    )
    # Some servers count reasoning in the total only.
    return Tokens(read, min(_count(answer, *_CACHED), read), max(written, total - read))


def _count(answer: object, *paths: str) -> int:
    for path in paths:
        value = answer
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, int | float) and not isinstance(value, bool) and 1 <= value <= _MOST_TOKENS:
            return int(value)
    return 0


def _estimate(messages: Iterable[Message], besides: str = "") -> int:
    size = sum(len(message.text) + sum(len(call.arguments) for call in message.calls) for message in messages)
    return (size + len(besides)) // _CHARACTERS_PER_TOKEN + 1
