"""The rules that every chat message keeps, whoever wrote it."""

import math
import re
from collections.abc import Collection

MAX_WORDS = 100
# So that one endless "word" cannot pass for a short message.
_CHARACTERS_PER_WORD = 25

_CJK = re.compile("[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f]")
_CJK_PUNCTUATION = re.compile("[\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]")
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[\u3002\uff01\uff1f]|\n")
# Not after an abbreviation, nor before a number.
_SURE_SENTENCE_END = re.compile(
    r"(?<!\b[a-z]\.[a-z])(?<!\b(?:vs|cf))(?<!\b(?:etc|sec|fig))\.(?=\s+\D)|[!?](?=\s)|[\u3002\uff01\uff1f]|\n",
    re.IGNORECASE,
)
_PULL_LINK = re.compile(r"https?://[^\s<>()|]{1,300}?/pulls?/\d+", re.IGNORECASE)

_PULL = r"\b(?:PR|pull[ -]request)\b"
_PULL_CLAIM = re.compile(
    rf"{_PULL}(?: #?\d+)?(?:'s| is| has been| was)?(?: now)? (?:ready|up|open|opened|created|submitted|raised)\b"
    rf"|\b(?:opened|created|submitted|raised|pushed|sent|here is|here's) (?:\w+ ){{0,2}}{_PULL}",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(?:no|not|never|without)\b|n't\b", re.IGNORECASE)


def count_words(text: str) -> int:
    spaced, ideographs = _CJK.subn(" ", _CJK_PUNCTUATION.sub(" ", text))
    return max(len(spaced.split()) + math.ceil(ideographs / 2), math.ceil(len(text) / _CHARACTERS_PER_WORD))


def shorten(text: str, words: int) -> str:
    """The longest start of `text` within `words`, ending with a sentence where one fits."""
    if count_words(text) <= words:
        return text
    words -= 2  # Room to close a code fence and to add an ellipsis.
    low, high = 0, min(len(text), words * _CHARACTERS_PER_WORD)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if count_words(text[:middle]) <= words else (low, middle - 1)
    ends = [end.end() for end in _SENTENCE_END.finditer(text[: low + 1]) if 0 < end.end() <= low]
    kept = text[: ends[-1]].rstrip() if ends else text[:low].rstrip() + "…"
    return kept + "\n```" if kept.count("```") % 2 else kept


def pull_links(text: str) -> set[str]:
    return set(_PULL_LINK.findall(text))


def drop_unknown_pull_links(text: str, known: Collection[str]) -> str:
    return _PULL_LINK.sub(lambda link: link[0] if link[0] in known else "(unverified link removed)", text)


def claims_pull_request(text: str) -> bool:
    """A net for the usual English phrases. The fact that code adds to each report covers the rest."""
    return any(
        not _DENIAL.search(re.split(r"[.!?,;\n]", text[max(0, claim.start() - 20) : claim.end()])[-1])
        for claim in _PULL_CLAIM.finditer(text)
    )


def one_line(text: str, length: int = 200) -> str:
    flat = " ".join(text[: length * 4].split())
    return flat if len(flat) <= length else flat[: length - 1] + "…"


def whole_sentences(text: str, words: str) -> str | None:
    """The writer's own sentences that hold `words`. Part of one could mean the opposite, and a quote is not theirs."""
    own = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith(">"))
    pattern = r"\s+".join(map(re.escape, words.strip(' \n."“”').split()))
    if not (found := re.search(pattern or r"(?s).+", own, re.IGNORECASE)):
        return None
    ends = [0, *(end.end() for end in _SURE_SENTENCE_END.finditer(own)), len(own)]
    return own[
        max(end for end in ends if end <= found.start()) : min(end for end in ends if end >= found.end())
    ].strip()


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def line_note(path: str, line: int, text: str) -> str:
    """A comment on a line, for where it cannot stand beside that line."""
    return f"`{path}:{line}`: {text}"
