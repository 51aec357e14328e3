"""A server's refusal: what could be changed to satisfy it, and otherwise what people are told."""

import json
import re
from collections.abc import Iterator
from typing import Any

from engine.domain.errors import Refused, Unavailable
from engine.domain.model import NoAnswer, Overflow
from engine.domain.wording import one_line
from integrations.models.endpoint import Endpoint
from integrations.models.overflow import OUTGROWN, overflow_in
from integrations.models.wire import Concession

# In the order in which they are tried.
_SIGNS = {
    # Newer OpenAI models take tools on Chat Completions only without reasoning.
    Concession.NO_REASONING: r"reasoning_effort",
    Concession.NO_CACHE_KEY: r"prompt_cache_key",
    Concession.NO_INCLUDE: r"encrypted content is not supported|['\"]include\W",
    Concession.NO_IMAGES: r"not a multimodal|image(_url| input).{0,20}(not|only) supported|variant .image_url",
    Concession.EMPTY_REASONING: r"reasoning_content.{0,40}(passed back|missing)|missing.{0,10}reasoning_content",
    Concession.PLACEHOLDER_SIGNATURE: r"missing a .?thought_signature",
    Concession.ALTERNATE_ROLES: r"role 'user' after role 'tool'|roles must alternate",
    Concession.FRESH_START: (
        r"encrypted.content|signature|extra_content|reasoning(_content|_details|['\\\"])|item with id"
        r"|(call|tool_use|tool_calls\S*)\W?.ids?\b"
    ),
}
# llama.cpp and Groq. These quote the model, so no other sign in them counts.
_GARBLED = r"failed to parse (input at pos|tool call arguments)|tool_use_failed"
_STATUS_BY_CODE = {"server_error": 500, "rate_limit_exceeded": 429}
_UNEXPLAINED = 200
_MOST_CHARACTERS = 2000
_MOST_WAIT_SECONDS = 600


class Objection(Exception):
    def __init__(self, status: int, body: Any, retry_after: str = "") -> None:
        if isinstance(body, list) and body and isinstance(body[0], dict):  # Gemini
            body = body[0].get("error", body)
        self._status = status
        self._text = json.dumps(body)[:_MOST_CHARACTERS]
        self._said = one_line(str(body.get("message", body) if isinstance(body, dict) else body), 160)
        self._wait = min(int(retry_after), _MOST_WAIT_SECONDS) if retry_after.isdecimal() else 0

    @classmethod
    def within(cls, error: Any) -> "Objection":
        """For an error that came with HTTP 200: a failed response, or a gateway's."""
        fields = error if isinstance(error, dict) else {}
        code = str(fields.get("code"))
        if code.isdecimal() and len(code) == 3:
            return cls(int(code), error)
        is_our_fault = "invalid_" in f"{code} {fields.get('type')}"
        return cls(_STATUS_BY_CODE.get(code, 400 if is_our_fault else _UNEXPLAINED), error)

    def remedies(self) -> Iterator[Concession]:
        if self._says(_GARBLED) or overflow_in(self._text):
            return
        # llama.cpp refuses with a 500, and OpenAI answers reasoning that it does not know with a 404.
        if self._status in (_UNEXPLAINED, 400, 404, 422, 500):
            yield from (concession for concession, sign in _SIGNS.items() if self._says(sign))
        # One bad or huge image does not mean that the model sees none.
        if self._status in (400, 413, 415, 422):
            yield Concession.WITHOUT_THESE_IMAGES

    def explain(self, model: str, endpoint: Endpoint, conceded: frozenset[Concession]) -> Exception:
        status, said = self._status, self._said
        if self._says(_GARBLED):
            return NoAnswer("My model wrote a tool call that its server cannot read.")
        if overflow := overflow_in(self._text):
            return overflow
        if status == 413:
            return Overflow(OUTGROWN)
        if status == 402 or self._says("insufficient_quota|credit balance is too low"):
            return Unavailable(f"My model is out of quota: add credit or raise the limit ({said})", 5)
        if status in (401, 403) or self._says("pass a valid API key"):  # Gemini, with a 400
            return Unavailable(f"My model's key was refused: check {endpoint.key_variable} (HTTP {status}).")
        if status == 429:
            return Unavailable(f"My model is rate limited: {said}", self._wait)
        if status == _UNEXPLAINED:
            return NoAnswer(f"My model broke off its answer: {said}")
        if status in (408, 409) or status >= 500:
            return Unavailable(f"My model is down: HTTP {status} ({said})")
        is_about_effort = self._says(r'reasoning[_.]effort|"param": "reasoning"')
        must_reason = is_about_effort and Concession.NO_REASONING in conceded
        if must_reason or self._says(r"(only supported in|use( the)?) /?v1/responses"):
            return Unavailable(f'My model needs the Responses API: set api = "responses" for {model!r} in [models].')
        if is_about_effort:
            return Unavailable(f"My model cannot reason as told: check `reasoning` for {model!r} in [models] ({said})")
        if status in (404, 405):
            return Unavailable(
                f"My model was not found: check {model!r} and `api` in [models], and {endpoint.url_variable}'s /v1"
                f" ({said})"
            )
        return Refused(f"My model's server refused the request ({said}).")

    def _says(self, sign: str) -> bool:
        return re.search(sign, self._text, re.IGNORECASE) is not None
