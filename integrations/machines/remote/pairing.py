"""The token, kept with the address and the kind of Machine that it was paired for."""

import hashlib
import tempfile
from pathlib import Path

from pydantic import ValidationError

from engine.domain.errors import Refused, Unavailable
from integrations.machines.remote.dialer import Dialer
from integrations.machines.remote.protocol import Message, Word

FILE = "pairing.json"


class Pairing(Message):
    url: str
    is_personal: bool
    code_digest: str
    token: Word


async def obtain_token(dialer: Dialer, state: Path, code: str | None, is_personal: bool) -> str:
    """A code that was used here before is not sent again, so the invitation's command can be repeated."""
    pairing = read(state / FILE)
    if code is not None and (not pairing or pairing.code_digest != digest(code)):
        old_token = pairing.token if pairing and pairing.url == str(dialer.url) else None
        pairing = await pair(dialer, state, code, is_personal, old_token)
    if not pairing:
        raise Refused(f"This computer is not paired: {state} holds no token. Add --code, from an invitation.")
    if pairing.url != str(dialer.url):
        raise Refused(f"The token in {state} is for {pairing.url}. Give that address, or a new --code.")
    if pairing.is_personal and not is_personal:
        raise Refused("This is paired as your own computer, and never joins the pool. Offer a folder with --folder.")
    if is_personal and not pairing.is_personal:
        raise Refused("This is paired as a member of the pool. To offer folders, pair anew with another --state.")
    return pairing.token


async def pair(dialer: Dialer, state: Path, code: str, is_personal: bool, old_token: str | None) -> Pairing:
    try:
        token = await dialer.pair(code, is_personal, old_token)
    except Unavailable as error:
        raise Unavailable(f"Cannot pair with {dialer.url}: {error}") from error
    pairing = Pairing(url=str(dialer.url), is_personal=is_personal, code_digest=digest(code), token=token)
    with tempfile.NamedTemporaryFile("w", dir=state, delete=False) as draft:  # mode 0600
        draft.write(pairing.model_dump_json())
    Path(draft.name).replace(state / FILE)
    return pairing


def read(file: Path) -> Pairing | None:
    try:
        return Pairing.model_validate_json(file.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def digest(code: str) -> str:
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()
