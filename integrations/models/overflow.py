"""Each server's words for a request that is too long."""

import re

from engine.domain.model import Overflow

OUTGROWN = "This outgrew my model's context."
_NUMBERS = {name: rf"(?P<{name}>\d{{1,12}})" for name in ("window", "asked", "reserved")}
# The first that matches counts, so those with the most numbers lead.
_WORDINGS = [
    re.compile(wording.format(**_NUMBERS), re.IGNORECASE)
    for wording in (
        # DeepSeek, vLLM, OpenRouter and OpenAI, which count the room kept for the answer as asked for.
        r"maximum context length is {window} tokens.*?requested (?:about )?{asked} tokens \(.*?{reserved} in the "
        r"(?:completion|output)",
        r"maximum context length is {window} tokens.*?(?:requested|about|resulted in|has) {asked} (?:input )?tokens",
        r"n_prompt_tokens\W+{asked}\W+n_ctx\W+{window}",  # llama.cpp
        r"prompt is too long: {asked} tokens > {window}",  # Anthropic
        r"input token count \({asked}\) exceeds the maximum number of tokens allowed \({window}",  # Gemini
        r"prompt contains {asked} tokens.*?too large for model with {window}",  # Mistral
        r"request too large.*?limit {window}, requested {asked}",  # Groq and OpenAI: more than a minute's allowance
        r"keep the first {asked} tokens.*?context length of only {window}",  # LM Studio
        # Newer vLLM stops counting at one token too many, so its numbers say nothing.
        r"maximum context length|context length is only|longer than the maximum model length",
        r"context_length_exceeded|exceeds the context window",  # OpenAI
        r"exceed_context_size_error|context size has been exceeded",  # llama.cpp
        r"prompt is too long|exceeds the maximum number of tokens allowed",  # Anthropic, Gemini
        r"reduce the length of the messages|greater than the context length",  # Groq, LM Studio
    )
]


def overflow_in(error: str) -> Overflow | None:
    found = next(filter(None, (wording.search(error) for wording in _WORDINGS)), None)
    if not found:
        return None
    window, asked, reserved = (int(found.groupdict().get(name, 0)) for name in _NUMBERS)
    return Overflow(OUTGROWN, (window - reserved) / (asked - reserved) if reserved < window < asked else None)
