"""A prefix cache that holds only hashes. Like a real one, it works in whole blocks."""

import itertools
import json
from typing import Any

CHARACTERS_PER_TOKEN = 4
_BLOCK_TOKENS = 32
_BLOCK = _BLOCK_TOKENS * CHARACTERS_PER_TOKEN


class Prompt:
    def __init__(self, body: dict[str, Any], images: list[str]) -> None:
        text = json.dumps([body.get("tools"), body.get("messages") or body.get("input")], ensure_ascii=False)
        for image in images:
            text = text.replace(image, str(hash(image)))
        self.tokens = len(text) // CHARACTERS_PER_TOKEN
        blocks = (text[end - _BLOCK : end] for end in range(_BLOCK, len(text) + 1, _BLOCK))
        self.prefixes = list(itertools.accumulate(blocks, _chain, initial=hash(body["model"])))[1:]


def _chain(before: int, block: str) -> int:
    return hash((before, block))


class PrefixCache:
    def __init__(self) -> None:
        self._seen: set[int] = set()

    def tokens_of(self, prompt: Prompt) -> int:
        return len(self._seen.intersection(prompt.prefixes)) * _BLOCK_TOKENS

    def add(self, prompt: Prompt) -> None:
        self._seen.update(prompt.prefixes)
