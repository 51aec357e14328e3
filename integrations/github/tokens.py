"""Where the token for a repository comes from, and what to tell the operator when it falls short."""

import re
import threading
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

import jwt
import structlog
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from github import Auth

from engine.domain.errors import Refused
from integrations.github.api import Answer, Api
from integrations.github.credentials import AppKey, Token
from integrations.github.payloads import Installation, InstallationToken, User

log = structlog.get_logger()

# A Remote promises five minutes; the rest allows for a slow clock.
_REFRESH_MARGIN = timedelta(minutes=15)
_NEEDED = {"contents": "Contents", "pull_requests": "Pull requests"}
# Asked for only where granted: one permission too many, and GitHub mints nothing.
_WANTED = {"workflows": "write", "issues": "write", "checks": "read", "statuses": "read", "actions": "read"}


def renamed(repo: str, new_name: str | None = None) -> Refused:
    where = f" to {new_name}" if new_name else ""
    return Refused(f"{repo} was renamed or moved{where} on GitHub. Put its new name in the configuration.")


class Tokens(Protocol):
    def get(self, repo: str) -> str: ...

    def login(self, repo: str) -> str: ...

    def lacks(self, repo: str, permission: str) -> bool:
        """Whether the last token is known to have less of a permission than Hushfix can use."""

    def discard(self, repo: str, token: str) -> bool:
        """Forget a token that GitHub rejected, and say whether another can be had."""

    def remedy(self, status: int, repo: str, permission: str) -> str:
        """What to do about a 401, 403 or 404."""


class PersonalToken:
    def __init__(self, credential: Token, api: Api) -> None:
        self._api = api
        self._login = ""
        self._token = credential.value.strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise Refused("GITHUB_TOKEN is empty, or holds characters that no token has. Copy it again.")

    def get(self, repo: str) -> str:
        return self._token

    def login(self, repo: str) -> str:
        if not self._login:
            answer = self._api.send(self._token, "GET", "/user")
            if not answer.ok:
                raise Refused(
                    f"GitHub does not say whose GITHUB_TOKEN is ({answer.complaint}). "
                    "Set a valid personal access token, or use a GitHub App."
                )
            self._login = answer.read(User).login
        return self._login

    def lacks(self, repo: str, permission: str) -> bool:
        return False

    def discard(self, repo: str, token: str) -> bool:
        return False

    def remedy(self, status: int, repo: str, permission: str) -> str:
        if status == 401:
            return "GITHUB_TOKEN is wrong, expired or revoked: set a new one."
        return (
            f"{'Check the name, and that ' if status == 404 else 'Check that '}GITHUB_TOKEN has access to "
            f'{repo} with the permission "{permission}" (a classic token needs the "repo" scope).'
        )


class InstallationTokens:
    """Mints one token a repository, good for that repository alone."""

    def __init__(self, credential: AppKey, api: Api) -> None:
        app_id = str(credential.app_id).strip()
        if not app_id:
            raise Refused("GITHUB_APP_ID is empty. Copy the App ID from the App's settings page.")
        key = _load_key(credential.private_key_pem)
        self._app = Auth.AppAuth(app_id, sign_func=lambda claims: jwt.encode(claims, key, "RS256"))
        self._api = api
        self._tokens: dict[str, InstallationToken] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._installations: dict[str, Installation] = {}

    def get(self, repo: str) -> str:
        with self._lock(repo):
            held = self._tokens.get(repo)
            if not held or held.expires_at - datetime.now(UTC) < _REFRESH_MARGIN:
                held = self._tokens[repo] = self._mint(repo)
            return held.token

    def login(self, repo: str) -> str:
        if repo not in self._installations:
            self.get(repo)
        return f"{self._installations[repo].app_slug}[bot]"

    def lacks(self, repo: str, permission: str) -> bool:
        known = self._installations.get(repo)
        return known is not None and known.permissions.get(permission) not in ("write", _WANTED[permission])

    def discard(self, repo: str, token: str) -> bool:
        with self._lock(repo):
            if repo in self._tokens and self._tokens[repo].token == token:
                del self._tokens[repo]
        return True

    def remedy(self, status: int, repo: str, permission: str) -> str:
        if status == 401:
            return "Check that the App that GITHUB_APP_ID names is still installed, and not suspended."
        return f'Check that the GitHub App is installed on {repo} with the permission "{permission}".'

    def _lock(self, repo: str) -> threading.Lock:
        return self._locks.setdefault(repo, threading.Lock())

    def _mint(self, repo: str) -> InstallationToken:
        installation = self._as_app(repo, "GET", f"/repos/{repo}/installation").read(Installation)
        granted = installation.permissions
        missing = [f'"{label}: write"' for name, label in _NEEDED.items() if granted.get(name) != "write"]
        if missing:
            raise Refused(
                f"The GitHub App lacks {' and '.join(missing)} on {repo}. Add that in the App's "
                "permissions, then accept the change in the installation's settings."
            )
        permissions = {"metadata": "read", **dict.fromkeys(_NEEDED, "write")}
        for name, level in _WANTED.items():
            if name in granted:
                permissions[name] = level if granted[name] == "write" else granted[name]
        self._installations[repo] = installation
        narrowed = {"repositories": [repo.partition("/")[2]], "permissions": permissions}
        answer = self._as_app(repo, "POST", f"/app/installations/{installation.id}/access_tokens", narrowed)
        minted = answer.read(InstallationToken)
        log.info("minted a github token", repo=repo, expires=minted.expires_at.isoformat())
        return minted

    def _as_app(self, repo: str, method: str, path: str, body: dict[str, Any] | None = None) -> Answer:
        answer = self._api.send(self._app.create_jwt(), method, path, body=body)
        if answer.ok:
            return answer
        if answer.status == 422 and "repository that does not exist" in answer.complaint:
            # The installation was found under this name, which only a redirect explains.
            raise renamed(repo)
        if answer.status == 401 or "integration not found" in answer.complaint.lower():
            raise Refused(
                f"GitHub rejected the App's credentials ({answer.complaint}). Check that GITHUB_APP_ID and "
                "GITHUB_PRIVATE_KEY belong to the same App, and that this machine's clock is right."
            )
        if answer.status == 404:
            raise Refused(
                f"The GitHub App is not installed on {repo}, or there is no such repository. "
                "Check the name, and install the App on it."
            )
        raise Refused(
            f"GitHub gave the App no token for {repo} ({answer.complaint}). "
            "Check the installation in the owner's settings."
        )


def _load_key(pem: str) -> RSAPrivateKey:
    try:
        # One-line environment files spell a line break as backslash-n.
        key = load_pem_private_key(pem.replace("\\n", "\n").encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise Refused(
            "GITHUB_PRIVATE_KEY is not an RSA private key. Set it to the whole text of the .pem file "
            "from the App's settings page, BEGIN and END lines included."
        )
    return key
