"""Tries the signing key at the start, so that a wrong one does not wait for the first pull request."""

import asyncio
import os
from subprocess import PIPE

from bot.settings import BadSettings
from engine.domain.policy import Git


async def checked(git: Git) -> Git:
    if not git.signing_key:
        return git
    key = git.signing_key.expanduser().absolute()
    command = ("ssh-keygen", "-Y", "sign", "-n", "git", "-f", str(key))
    try:
        # As git will run it: with no agent, and no terminal on which to ask for a passphrase.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env={"PATH": os.environ["PATH"]}, start_new_session=True
        )
    except FileNotFoundError as error:
        raise BadSettings("git.signing_key needs ssh-keygen. Install OpenSSH's client.") from error
    _, errors = await process.communicate(b"")
    if process.returncode:
        said = " ".join(errors.decode(errors="replace").replace("@", "").split())
        raise BadSettings(
            f"git.signing_key: {key} must be a private SSH key without a passphrase. ssh-keygen says: {said}"
        )
    return git.model_copy(update={"signing_key": key})
