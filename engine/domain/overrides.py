"""The Policy as a base from the file with overrides on top, and changes to those overrides."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from engine.domain.errors import Refused
from engine.domain.policy import BUILT_IN_RULES, Mode, Policy

Tree = dict[str, Any]
"""Nested tables, as in the file. Among overrides, None takes a key of the base away."""
Key = tuple[str, ...]
Check = Callable[[Tree, Collection[str]], list[str]]
"""What is wrong with a Policy, given the configured repositories."""

_PART = re.compile(r'"([^"]*)"|([^."]+)')
_PROSE = ("instructions", "rules")
_BUILT_IN: Tree = {"rules": BUILT_IN_RULES}
_SWITCHES = dict.fromkeys(("true", "on", "yes"), True) | dict.fromkeys(("false", "off", "no", "none"), False)
_LISTS = ("people", "admins", "bots", "repos")


@dataclass(frozen=True, slots=True)
class Version:
    id: int
    content: Tree
    base: Tree
    overrides: Tree
    repos: list[str]
    author: str
    created_at: float


@dataclass(frozen=True, slots=True)
class Change:
    key: str
    action: Literal["set", "add", "remove", "reset"]
    value: Any = None


def flatten(tree: Tree) -> dict[Key, Any]:
    flat: dict[Key, Any] = {}
    for name, value in tree.items():
        below = flatten(value) if isinstance(value, dict) else {(): value}
        flat |= {(name, *key): leaf for key, leaf in below.items()}
    return flat


def _nested(flat: dict[Key, Any]) -> Tree:
    tree: Tree = {}
    for key, value in flat.items():
        table = tree
        for part in key[:-1]:
            if not isinstance(table.get(part), dict):
                table[part] = {}
            table = table[part]
        table[key[-1]] = value
    return tree


def _without(flat: dict[Key, Any], key: Key) -> dict[Key, Any]:
    return {other: value for other, value in flat.items() if other[: len(key)] != key}


def merged(base: Tree, overrides: Tree) -> Tree:
    return _nested({key: value for key, value in (flatten(base) | flatten(overrides)).items() if value is not None})


def as_tree(policy: Policy) -> Tree:
    return policy.model_dump(mode="json", exclude_none=True)


def spelled(key: Key) -> str:
    return ".".join(part if re.fullmatch(r"[\w-]+", part) else f'"{part}"' for part in key)


def shown(value: Any) -> str:
    return "(not set)" if value in (None, "") else json.dumps(value, ensure_ascii=False)


def differences(before: Tree, after: Tree) -> dict[Key, tuple[Any, Any]]:
    old, new = flatten(before), flatten(after)
    pairs = {key: (old.get(key), new.get(key)) for key in old | new}
    return {key: pair for key, pair in pairs.items() if shown(pair[0]) != shown(pair[1])}


def diff(before: Tree, after: Tree) -> list[str]:
    changed = differences(merged(_BUILT_IN, before), merged(_BUILT_IN, after))
    return [f"{spelled(key)}: {shown(old)} → {shown(new)}" for key, (old, new) in changed.items()]


def warnings(before: Tree, after: Tree) -> list[str]:
    """What an admin could miss in the diff."""
    changed = {key: new for key, (_, new) in differences(before, after).items()}
    set_to = {(key[-1], str(new)) for key, new in changed.items()}
    is_set = {key[-1] for key, new in changed.items() if new}
    narrower = [
        f"{'.'.join(key[1:-1])} ({mode})"
        for key, mode in flatten(after).items()
        for wider, new in changed.items()
        if key[-1] == wider[-1] == "mode" and key not in changed and key[: len(wider) - 1] == wider[:-1] and mode != new
    ]
    risks = {
        f"These keep their own mode: {', '.join(narrower)}.": bool(narrower),
        "In auto mode pull requests open unasked, so your CI will run code that no person has read.": (
            ("mode", Mode.AUTO) in set_to
        ),
        "Strangers' words could then start silent work.": ("others", "inferred") in set_to,
        "If that channel has guests, they could then learn about those repositories.": "repos" in is_set,
        "The whole team could then read what is said in that channel, even if it is private.": "reply_in" in is_set,
        "Models are shown these words in every conversation, public ones too.": any(
            key[0] in _PROSE and new for key, new in changed.items()
        ),
        "Without admins, nobody gets notices or can change the Policy from chat.": changed.get(("admins",)) == [],
    }
    return [warning for warning, applies in risks.items() if applies]


def holds_prose(key: str) -> bool:
    return any(part in _PROSE for part in key.split("."))


def listing(version: Version) -> list[str]:
    base, overrides = flatten(version.base), flatten(version.overrides)
    values = flatten(_BUILT_IN) | flatten(version.content) | overrides
    return [
        f"{spelled(key)} = {shown(values[key])}"
        + (f"  # override; in the file: {shown(base.get(key))}" if key in overrides else "")
        for key in sorted(values, key=lambda key: (len(key) > 1, key))
        if values[key] != "" or key in overrides
    ]


def surviving(version: Version, base: Tree) -> Tree:
    """The newer word wins: an override must not hide that the operator has since changed that key in the file."""
    edited = differences(version.base, base)
    return _nested({key: value for key, value in flatten(version.overrides).items() if key not in edited})


def amended(version: Version, changes: Sequence[Change], check: Check) -> Tree:
    """The overrides after these changes. Raises `Refused` if they would add a fault to the Policy."""
    base, overrides = flatten(version.base), flatten(version.overrides)
    for change in changes:
        key = _key(change.key, version.repos)
        if not key and change.action != "reset":
            raise Refused("a change needs a key, such as mode.")
        if key[-2:-1] == ("rules",) and isinstance(change.value, str):  # Or "off" would become its sentence.
            change = replace(change, value=_SWITCHES.get(change.value.strip().lower(), change.value))
        current = flatten(merged(version.base, _nested(overrides)))
        # A rule of the file that was switched off is on again.
        is_reset = change.action == "reset" or (change.value is True and overrides.get(key, "") is None)
        overrides = _without(overrides, key) if is_reset else overrides | _leaves(key, change, current)
    result = _nested({key: value for key, value in overrides.items() if value != base.get(key)})
    # The file may have changed under older overrides, and their faults must not block every other change.
    known = check(merged(version.base, version.overrides), version.repos)
    if problems := [found for found in check(merged(version.base, result), version.repos) if found not in known]:
        raise Refused("; ".join(problems))
    return result


def _key(text: str, repos: Collection[str]) -> Key:
    text = text.strip().removeprefix("policy.")
    for repo in sorted(repos, key=len, reverse=True):
        text = re.sub(rf"^channels\.{re.escape(repo)}(?=\.|$)", f'channels."{repo}"', text)
    return tuple(quoted or bare for quoted, bare in _PART.findall(text))


def _leaves(key: Key, change: Change, current: dict[Key, Any]) -> dict[Key, Any]:
    value, is_list = change.value, key[-1] in _LISTS and "rules" not in key
    if key[-2:-1] == ("rules",) and isinstance(value, bool):
        is_inherited = key[-1] in BUILT_IN_RULES or (len(key) > 2 and key[-2:] in current)
        if value is (current.get(key) is False) and (value or not is_inherited) and key in current:
            return {key: None}  # On again, or a rule of the team's own that has nothing beneath it.
    if change.action == "remove" and value is None:
        if not (found := dict.fromkeys(other for other in current if other[: len(key)] == key)):
            raise Refused(f"{spelled(key)} is not set. To switch a built-in rule off, set it to false.")
        return found
    if value is None:
        raise Refused(f"{change.action} needs a value.")
    if change.action == "set":
        is_single = is_list and isinstance(value, str) and value != "members"
        return flatten(_nested({key: [value] if is_single else value}))
    if not is_list:
        raise Refused(f"{spelled(key)} is no list, so nothing can be added to it or removed from it. Use set.")
    return {key: _with_items(key, change, current.get(key, []))}


def _with_items(key: Key, change: Change, listed: Any) -> list[Any]:
    if not isinstance(listed, list):
        advice = "" if change.action == "add" else " To limit that, set it to a list of the users and groups who may."
        raise Refused(f"{spelled(key)} is {shown(listed)}, so every full member may ask.{advice}")
    items = change.value if isinstance(change.value, list) else [change.value]
    if change.action == "add":
        return listed + [item for item in items if item not in listed]
    if absent := [item for item in items if item not in listed]:
        raise Refused(f"{spelled(key)} does not hold {shown(absent[0])}.")
    return [item for item in listed if item not in items]
