"""One blocking request to GitHub's REST API: sent once, and never slept on."""

import json
import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import requests
import structlog
from github import Auth, Consts, Github
from pydantic import TypeAdapter, ValidationError

from engine.domain.errors import Refused, Unavailable

T = TypeVar("T")

log = structlog.get_logger()

# At debug level PyGithub logs whole answers, newly minted tokens included.
logging.getLogger("github.Requester").setLevel(logging.INFO)

_DEFAULT_RATE_LIMIT_WAIT = 60.0
_CHECK_URL = "Check GITHUB_API_URL: on GitHub Enterprise Server it ends in /api/v3."
_NOT_GITHUB = f"The answer does not look like GitHub's. {_CHECK_URL}"


class RateLimited(Unavailable):
    def __init__(self, wait: float) -> None:
        super().__init__(f"GitHub's rate limit is reached; it lifts in {math.ceil(wait)} s.", wait)


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    text: str = field(repr=False)
    complaint: str
    """What GitHub says went wrong, on one line and without the credential."""
    asked_at: float

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def read(self, shape: type[T]) -> T:
        try:
            return cast(T, _adapter(shape).validate_json(self.text))
        except ValidationError:
            # Not chained, because pydantic quotes its input, which may hold a token.
            raise Unavailable(_NOT_GITHUB) from None

    def read_items(self, shape: type[T], inside: str) -> tuple[list[T], int]:
        """The items that can be read, and how many were listed. One odd item must not hide the others."""
        listed = self.read(dict[str, object]).get(inside) if inside else self.read(list[object])
        if not isinstance(listed, list):
            raise Unavailable(_NOT_GITHUB)
        items: list[T] = []
        for item in listed:
            try:
                items.append(_adapter(shape).validate_python(item))
            except ValidationError as error:
                log.warning("skipped an unreadable item", kind=shape.__name__, field=error.errors()[0]["loc"])
        return items, len(listed)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Api:
    def __init__(self, url: str | None, timeout: int) -> None:
        self._url = (url or Consts.DEFAULT_BASE_URL).strip().rstrip("/")
        self._timeout = timeout
        if not _is_plain_http_url(self._url):
            raise Refused("GITHUB_API_URL must look like https://github.example.com/api/v3.")

    def send(
        self,
        token: str,
        method: str,
        path: str,
        query: dict[str, Any] | None = None,
        body: dict[str, Any] | None = None,
        etag: str = "",
    ) -> Answer:
        """Raises for whatever may pass by itself; any other answer is the caller's to judge."""
        asked_at, condition = time.time(), {"If-None-Match": etag} if etag else {}
        try:
            with self._client(token) as client:
                status, headers, text = client.requester.requestJson(method, path, query, condition, input=body)
        except requests.Timeout:
            raise Unavailable(f"GitHub did not answer within {self._timeout} s.") from None
        except requests.exceptions.SSLError:
            raise Unavailable(
                f"No secure connection to {self._url}. If its certificate comes from a private "
                "authority, set REQUESTS_CA_BUNDLE."
            ) from None
        except requests.RequestException:
            raise Unavailable(
                f"The connection to {self._url} failed or was dropped. "
                "If this lasts, check the network and GITHUB_API_URL."
            ) from None
        except RuntimeError:  # PyGithub's word for a redirect to another scheme or host
            raise Refused(f"{self._url} redirects to another address. {_CHECK_URL}") from None
        log.debug("github answered", method=method, path=path, status=status)
        complaint = _complaint(text.replace(token, "[token]")) if status >= 300 else ""
        answer = Answer(status, headers, text, complaint or f"HTTP {status}", asked_at)
        _raise_if_temporary(answer)
        return answer

    def _client(self, token: str) -> Github:
        # PyGithub keeps request state on its connection, so threads cannot share a client.
        return Github(
            auth=Auth.AppAuthToken(token),  # "Bearer", which GitHub takes for every kind of token
            base_url=self._url,
            timeout=self._timeout,
            user_agent="hushfix",
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )


def _is_plain_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_address and parts.scheme in ("http", "https") and "@" not in parts.netloc


def _complaint(text: str) -> str:
    try:
        body = json.loads(text)
        parts = [body["message"], *map(_detail, body.get("errors") or [])]
        return " ".join(": ".join(parts).split())[:300].rstrip(".")
    except (ValueError, LookupError, TypeError, AttributeError):  # a proxy's page, say
        return ""


def _detail(error: str | dict[str, str]) -> str:
    if isinstance(error, str):
        return error
    return error.get("message") or f"{error.get('field', '')} {error.get('code', '')}"


def _raise_if_temporary(answer: Answer) -> None:
    asked_wait = _seconds(answer.headers.get("retry-after"))
    used_up = answer.headers.get("x-ratelimit-remaining") == "0"
    limited = asked_wait is not None or used_up or "rate limit" in answer.complaint.lower()
    if answer.status == 429 or (answer.status == 403 and limited):
        reset = _seconds(answer.headers.get("x-ratelimit-reset"))
        if asked_wait is not None:
            wait = asked_wait
        elif used_up and reset is not None:
            wait = max(reset - time.time(), 1.0)
        else:
            wait = _DEFAULT_RATE_LIMIT_WAIT
        raise RateLimited(wait)
    if answer.status >= 500 or answer.status == 408:
        raise Unavailable(f"GitHub failed with HTTP {answer.status}; try again later.", asked_wait or 0.0)


def _seconds(header: str | None) -> float | None:
    return float(header) if header and header.isdecimal() else None
