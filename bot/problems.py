"""What is wrong with a setting, in the words of the file."""

import difflib
import re
from collections.abc import Iterable
from types import UnionType
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from engine.domain.source import Scope

_MEANINGS = {
    "github_logins": "a GitHub login, without @",
    "handle": "a name of letters, digits and -, without @",
    "email": "a mail address",
    "name": "one line, without < and >",
}


def describe(error: ValidationError, root: type[BaseModel]) -> list[str]:
    # A value that fits no member of a union is reported once for each; the first says enough.
    described = [_describe(problem, root) for problem in reversed(error.errors())]
    return [f"{key}: {text}" for key, text in reversed(dict(described).items())]


def _as_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) else f'"{name}"'


def _describe(problem: ErrorDetails, root: type[BaseModel]) -> tuple[str, str]:
    path, siblings = _locate(problem["loc"], root)
    key, value = ".".join(path), problem["input"]
    if key == "policy.people":
        return key, 'must be "members" (every full member) or a list of ids, such as ["U0123", "S0456"]'
    if problem["loc"][-1] == "[key]" and path[-2] == "scopes":
        return key, f"is not one of: {', '.join(Scope)}{nearest(path[-1], Scope)}"
    if problem["loc"][-1] == "[key]" and path[0] == "repos":
        return key, 'a repository is named with its owner, in quotes: [repos."acme/api"]'
    if problem["loc"][-1] == "[key]" and path[0] == "services":
        return key, "a service's name is up to 30 small letters, digits and -, since it becomes a host name"
    match problem["type"]:
        case "extra_forbidden":
            return key, f"unknown key{nearest(path[-1], siblings) or '. Known here: ' + ', '.join(siblings)}"
        case "missing":
            return key, "is required"
        case "enum" | "literal_error":
            choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
            return key, f"{value!r} is not one of: {', '.join(choices)}{nearest(str(value), choices)}"
        case "string_pattern_mismatch" if meaning := next(filter(None, map(_MEANINGS.get, path)), None):
            return key, f"must be {meaning}"
        case "tuple_type":
            return key, 'must be a list, such as ["a", "b"]'
        case "string_type" if "rules" in path:
            return key, "must be a sentence, or false to switch the rule off"
        case "model_type" if path[0] == "models" and len(path) == 2:
            return key, 'must be a name, or a table such as { name = "a-model", api = "responses" }'
        case "model_type" | "dict_type":
            return key, f"must be a table: [{'.'.join(map(_as_key, path))}]"
        case _:
            return key, problem["msg"].removeprefix("Value error, ")


def _locate(location: tuple[int | str, ...], root: type[BaseModel]) -> tuple[list[str], list[str]]:
    """The keys of a problem's place, without pydantic's own labels, and the keys known beside the last."""
    path: list[str] = []
    siblings: list[str] = []
    kind: Any = root
    for step in map(str, location):
        kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
        if isinstance(kind, type) and issubclass(kind, BaseModel) and step != "[key]":
            siblings = list(kind.model_fields)
            kind = kind.model_fields[step].annotation if step in siblings else None
        elif getattr(kind, "__origin__", None) is dict:
            kind = get_args(kind)[1]
        else:
            break
        path.append(step)
    return path, siblings


def nearest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f". Did you mean {close[0]}?" if close else ""
