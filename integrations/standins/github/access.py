"""Who is calling, and what they may do."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from integrations.standins.github.hosted import Hosted

APP_ID = 4242
APP_SLUG = "hushfix"
APP_LOGIN = f"{APP_SLUG}[bot]"
_LONGEST_JWT_SECONDS = 600


@cache
def _app_key() -> rsa.RSAPrivateKey:
    """One key a process, made on first use, because making one is slow."""
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def app_key_pem() -> str:
    pem, pkcs1 = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return _app_key().private_bytes(pem, pkcs1, serialization.NoEncryption()).decode()


def jwt_problem(token: str) -> str | None:
    """Why GitHub would reject this as the App's JWT."""
    try:
        claims = jwt.decode(token, _app_key().public_key(), ["RS256"], {"require": ["iss", "iat", "exp"]})
    except jwt.ExpiredSignatureError:
        return "'Expiration time' claim ('exp') must be a numeric value representing the future time"
    except jwt.InvalidTokenError:
        return "A JSON web token could not be decoded"
    if str(claims["iss"]) != str(APP_ID):
        return "A JSON web token could not be decoded"
    if claims["exp"] > time.time() + _LONGEST_JWT_SECONDS:
        return "'Expiration time' claim ('exp') is too far in the future"
    return None


def covers(permissions: Mapping[str, str], name: str, level: str) -> bool:
    return permissions.get(name) in (level, "write")


@dataclass
class Grant:
    """What one token is good for."""

    login: str
    permissions: dict[str, str]
    repos: list[Hosted] | None = None
    """None is every repository."""
    expires: float = float("inf")

    @property
    def is_app(self) -> bool:
        return self.login.endswith("[bot]")

    def reaches(self, repo: Hosted) -> bool:
        return (self.repos is None or repo in self.repos) and (repo.app_installed or not self.is_app)

    def sees(self, repo: Hosted) -> bool:
        return not repo.private or self.reaches(repo)

    def may(self, repo: Hosted, permission: str, level: str) -> bool:
        if level == "read" and not repo.private and permission != "administration":
            return True
        return self.reaches(repo) and covers(self.permissions, permission, level)


ANONYMOUS = Grant("", {}, repos=[])


class Access:
    def __init__(self, token: str) -> None:
        usual = dict.fromkeys(["metadata", "checks", "statuses", "actions"], "read")
        usual |= dict.fromkeys(["contents", "pull_requests", "issues"], "write")
        self.personal = Grant("token-owner", dict(usual))
        self.app_permissions = dict(usual)
        self.token_lifetime = 3600.0
        self.minted: dict[str, Grant] = {}
        self._token = token

    def grant(self, token: str) -> Grant | None:
        grant = self.personal if token == self._token else self.minted.get(token)
        return grant if grant and grant.expires > time.time() else None

    def mint(self, repos: list[Hosted], permissions: Mapping[str, str]) -> tuple[str, Grant]:
        # The long form, with dots, that GitHub has issued since 2026.
        token = f"ghs_{APP_ID}_" + ".".join(secrets.token_urlsafe(size) for size in (24, 120, 64))
        expires = time.time() + self.token_lifetime
        self.minted[token] = Grant(APP_LOGIN, {**permissions, "metadata": "read"}, repos, expires)
        return token, self.minted[token]
