"""Text as the terms by which it is found. Both databases index these, so that they find the same."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise

import Stemmer  # type: ignore[import-not-found]

MAX_TEXT = 48_000
"""Of a longer text, the first third of this many characters and the last two are indexed."""
MAX_QUERY = 2_000
MAX_QUERY_TERMS = 32
FILLER_WEIGHT = 0.1
_MAX_WORD = 160
_MAX_PHRASES = 4
_MAX_INDEXED = 30_000
_SLICE = 1_000

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Korean has spaces, but glues particles to its words.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003134f"
)
# To `\w`, the vowel signs of India's scripts are no letters.
_LETTERS = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
_WORDS = re.compile(rf"([{_UNSPACED}]+)|({_LETTERS}(?:(?:[-_./#:@\\]|__|::){_LETTERS})*)")
_IS_UNSPACED = re.compile(rf"[{_UNSPACED}]").match
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u00ad\u200b-\u200d\ufe00-\ufe0f]")
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,20}m")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_CONTRACTION = re.compile(r"(?:\bca|\bwo)?n['\u2019]t\b|(?<=\w)['\u2019](?:s|d|m|re|ve|ll)\b")
_PARTS = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^-_./#:@\\\dA-Z]+|\d+")
_HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,64}", re.IGNORECASE)
_VERSION = re.compile(r"v?(?<!\d)(\d{1,9}(?:\.\d{1,9}){1,4})", re.IGNORECASE)
# From the widest to the narrowest: a path, a file's name, an identifier, a part of one.
_JOINTS = [re.compile(joint) for joint in (r"[/#:@\\]+", r"\.", r"-", r"_+")]
_QUOTED = re.compile(r'"([^"]+)"|`+([^`]+)`|\u201c([^\u201d]+)\u201d|\u300c([^\u300d]+)\u300d')
_HIRAGANA = re.compile("[\u3041-\u3096]+")

_stem = Stemmer.Stemmer("english", 0).stemWord
_IRREGULAR = dict(
    pair.split(":")
    for pair in """broke:break broken:break froze:freeze frozen:freeze ran:run sent:send lost:lose hung:hang paid:pay
    wrote:write written:write threw:throw thrown:throw built:build stuck:stick hid:hide hidden:hide shown:show
    took:take taken:take gave:give given:give kept:keep chose:choose chosen:choose grew:grow grown:grow slower:slow
    bought:buy sold:sell caught:catch indices:index children:child cannot:not""".split()  # noqa: SIM905
)


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(_stem, words.split()))


UNINDEXED = _stems(
    """a an the and or but of to in on at by for from with as is are was were be been am it its this that these those
    i we you he she they me us our my your their them his her do does did have has had would will there what which"""
)
"""These count only inside a phrase."""
_FILLERS = _stems(
    """about actually after again ago all already also any anybody anyone anything anywhere around awhile because before
    bug can could discuss earlier else ever exactly few find fix forget forgot get got guess happen hello here hey hi
    how idea if into issue just kind kinda know like little look lot made make may maybe mention might much no not now
    off once one other out over please pretty probably problem quite really recall recent remember remind said say see
    seem should so some somebody somehow someone something sometime somewhere still stuff such sure talk tell than thank
    then thing think thought told too up very want way weird went when where whether while who whom why yesterday"""
) | frozenset("的了是吗呢吧啊那这个我你们什么")
_OFTEN_FILLERS = _stems("back day end last long month point sort thread ticket time week year")


@dataclass(frozen=True, slots=True)
class Wanted:
    """A query, taken apart."""

    weights: dict[str, float]
    """For each term, how much of a word it stands for."""
    sequence: tuple[str, ...]
    phrases: tuple[tuple[str, ...], ...]
    """What was in quotation marks or backticks."""
    names: tuple[frozenset[str], ...]
    """The terms of each identifier."""

    def overlap(self, one: str, other: str) -> bool:
        """Whether they come from the same piece of the query, so that a text with one is likely to have the other."""
        if _IS_UNSPACED(one):
            return not set(one).isdisjoint(other)
        return any(one in name and other in name for name in self.names)


def _plain(text: str) -> str:
    text = _COLOURS.sub("", text)
    if not text.isascii():
        # In slices, since a run of accents takes quadratic time. One character decomposes into eighteen.
        slices = (unicodedata.normalize("NFKD", text[at : at + _SLICE]) for at in range(0, len(text), _SLICE))
        text = _ends("".join(unicodedata.normalize("NFC", _ACCENTS.sub("", each)) for each in slices), MAX_TEXT + 1)
    if "'" not in text and "\u2019" not in text:
        return text
    return _CONTRACTION.sub(lambda found: " not" if found[0].endswith("t") else "", text)


def _term(word: str) -> str:
    folded = word.casefold().translate(_PLAIN_LETTERS)
    return str(_stem(_IRREGULAR.get(folded, folded)))


def _split(word: str, depth: int = 0) -> tuple[list[str], list[str]]:
    """The smallest parts in their order, and each whole that they make."""
    if version := _VERSION.fullmatch(word):
        return version[1].split("."), []
    if _HASH.fullmatch(word):
        return [word[:7].lower()], [word.lower()] if len(word) > 7 else []
    if depth == len(_JOINTS):
        parts, wholes = [_term(part) for part in _PARTS.findall(word)], []
        # So many changes of case are a key or base64, not a name.
        if len(parts) > 4 and len(word) < 3 * len(parts):
            return [_term(word)], []
    elif len(pieces := _JOINTS[depth].split(word)) == 1:
        return _split(word, depth + 1)
    else:
        inner = [_split(piece, depth + 1) for piece in pieces if piece]
        parts, wholes = [part for each, _ in inner for part in each], [whole for _, each in inner for whole in each]
    # Without its joints, so that parse_total finds parseTotal.
    return parts, [*wholes, _term(re.sub("[-_]", "", word))] if len(parts) > 1 else wholes


@lru_cache(maxsize=20_000)
def _analysed(chunk: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """`_split`, for whatever stands between two spaces."""
    if chunk.isascii() and chunk.islower() and chunk.isalpha():
        return (_term(chunk),), ()
    parts: list[str] = []
    wholes: list[str] = []
    for unspaced, word in _WORDS.findall(chunk):
        more_parts, more_wholes = (unspaced, map("".join, pairwise(unspaced))) if unspaced else _split(word[:_MAX_WORD])
        parts += more_parts
        wholes += *more_wholes, *_VERSION.findall(word)
    return tuple(parts), tuple(wholes)


def _analysis(chunk: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return _analysed(chunk) if len(chunk) <= _MAX_WORD else _analysed.__wrapped__(chunk)


def _ends(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[: size // 3]}\n{text[-2 * size // 3 :]}"


def terms_of(text: str) -> str:
    """On one line with a space at each end: the parts in their order, then `|` and the wholes."""
    parts: list[str] = []
    wholes: list[str] = []
    for chunk in _plain(_ends(text, MAX_TEXT)).split():
        more_parts, more_wholes = _analysis(chunk)
        parts += more_parts
        wholes += more_wholes
    return " ".join(["", *parts, *(["|", *dict.fromkeys(wholes)] if wholes else []), ""]) if parts else ""


def indexed(terms: str) -> set[str]:
    """Those of `terms_of` that are looked up, and no more than PostgreSQL holds for one document."""
    found = set(terms.split()) - UNINDEXED - {"|"}
    if len(found) <= _MAX_INDEXED:
        return found
    # Only the pairs of an unspaced script get so many.
    return set(sorted(found, key=lambda term: (not term.isascii(), len(term), term))[:_MAX_INDEXED])


def _weight(term: str, is_part: bool) -> float:
    if _IS_UNSPACED(term):
        if _HIRAGANA.fullmatch(term) or not _FILLERS.isdisjoint(term):
            return FILLER_WEIGHT
        return 0.2 if is_part else 0.6 if len(term) > 1 else 1.0
    if term in _FILLERS or len(term) == 1:
        return FILLER_WEIGHT
    return 0.3 if term in _OFTEN_FILLERS else 0.5 if is_part else 1.0


def telling(text: str) -> set[str]:
    """The terms that say what a text is about."""
    return {term for term in indexed(terms_of(text)) if _weight(term, is_part=False) >= 0.5}


def _weighed(text: str) -> Iterator[tuple[str, float]]:
    for word in _WORDS.finditer(text):
        parts, wholes = _analysis(word[0])
        yield from ((whole, _weight(whole, is_part=False)) for whole in wholes)
        yield from ((part, _weight(part, is_part=len(parts) > 1)) for part in parts)


def _sequence(text: str) -> tuple[str, ...]:
    return tuple(part for chunk in text.split() for part in _analysis(chunk)[0])


def wanted(words: str) -> Wanted:
    text = _ends(_plain(_ends(words, MAX_QUERY)), MAX_QUERY)
    weights: dict[str, float] = {}
    for term, weight in _weighed(text):
        if term not in UNINDEXED:
            weights[term] = max(weight, weights.get(term, 0))
    kept = sorted(weights, key=lambda term: (-weights[term], -len(term)))[:MAX_QUERY_TERMS]
    quoted = [_sequence("".join(groups)) for groups in _QUOTED.findall(text)[:_MAX_PHRASES]]
    phrases = tuple(phrase for phrase in quoted if not UNINDEXED.issuperset(phrase))
    names = {frozenset(chain(*_analysis(word))) for _, word in _WORDS.findall(text)}
    weights = {term: weights[term] for term in kept}
    return Wanted(weights, _sequence(text), phrases, tuple(name for name in names if len(name & weights.keys()) > 1))


def excerpt(text: str, words: str, size: int) -> str:
    """At most `size` characters on one line, from where `text` best matches `words`. A cut is marked with …."""
    line = " ".join(_COLOURS.sub("", _ends(text, MAX_TEXT)).split())
    if len(line) <= size:
        return line
    if (room := size - 2) < 1:
        return "…"[: max(size, 0)]
    first, last = _best_span(line, wanted(words).weights, room)
    start = max(0, min(first - max(0, room - (last - first)) // 2, len(line) - room))
    # Whole words, where that loses little and nothing that matches.
    if start and (space := line.find(" ", start - 1, min(first, start + 20))) >= 0:
        start = space + 1
    end = start + room
    if end < len(line) and (space := line.rfind(" ", max(last, start + 1, end - 20), end + 1)) >= 0:
        end = space
    return f"{'…' if start else ''}{line[start:end].strip()}{'…' if end < len(line) else ''}"


def _matches(line: str, weights: dict[str, float]) -> Iterator[tuple[int, int, set[str]]]:
    matching = cache(lambda word: weights.keys() & terms_of(word).split())
    for word in re.finditer(rf"([{_UNSPACED}])|[^ {_UNSPACED}]{{1,{_MAX_WORD}}}", line):
        start, end = word.span()
        found = matching(word[0])
        if word[1] and (pair := line[start : end + 1]) in weights:
            found, end = found | {pair}, end + 1
        if found:
            yield start, end, found


def _best_span(line: str, weights: dict[str, float], room: int) -> tuple[int, int]:
    """Where the weightiest terms stand within `room` of each other. One that is all over the text says less."""
    matches = list(_matches(line, weights))
    counts = Counter(term for _, _, found in matches for term in found)
    worth = {term: weights[term] * (1 + 1 / count) for term, count in counts.items()}
    best, span = 0.0, (0, 0)
    latest: dict[str, int] = {}
    for start, end, found in matches:
        latest = {term: at for term, at in latest.items() if at >= end - room} | dict.fromkeys(found, start)
        if (score := math.fsum(map(worth.__getitem__, latest))) > best:
            best, span = score, (min(latest.values()), end)
    return span
