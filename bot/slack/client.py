"""The SDK's Web API client, with its failures turned into `Unavailable` and `Refused`."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from engine.domain.errors import Refused, Unavailable

PAGE_SIZE = 200
LARGEST_PAGE = 999
_DEFAULT_RETRY_AFTER = 30.0

_THROTTLED = {"ratelimited", "rate_limited"}
_TRANSIENT = {
    "external_channel_migrating",
    "fatal_error",
    "fetch_members_failed",
    "file_update_failed",
    "internal_error",
    "message_limit_exceeded",
    "org_login_required",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
    "update_failed",
}
_BAD_TOKEN = {"account_inactive", "invalid_auth", "not_authed", "token_expired", "token_revoked"}
_REMEDIES = {
    "not_in_channel": " Invite Hushfix to the channel.",
    "channel_not_found": " The channel is gone, or Hushfix is not in it.",
    "messages_tab_disabled": " Turn on the Messages tab under App Home in the app's settings.",
}


class BadToken(Unavailable):
    """Not a refusal, so that what waits to be sent survives until the token is replaced."""


class SlackRefused(Refused):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class SlackClient(AsyncWebClient):
    def __init__(self, token: str, api_url: str | None, session: aiohttp.ClientSession) -> None:
        # The SDK's default handler sends a post again after a dropped connection.
        super().__init__(token, api_url or self.BASE_URL, session=session, retry_handlers=[])
        self._session = session
        host = urlsplit(self.base_url).hostname or ""
        # The SDK follows HTTPS_PROXY but not NO_PROXY, and a proxy cannot reach this host's loopback.
        if host in ("127.0.0.1", "::1", "localhost") or proxy_bypass(host):
            self.proxy = None

    async def api_call(self, api_method: str, **request: Any) -> AsyncSlackResponse:
        try:
            return await super().api_call(api_method, **request)
        except SlackApiError as error:
            raise _failure(api_method, error.response) from None
        except AttributeError:
            # How the SDK trips over an answer that is no JSON object, such as a proxy's.
            raise _failure(api_method, None) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(
                f"No answer from Slack at {self.base_url} to {api_method} ({type(error).__name__}). "
                "Check the network, and SLACK_API_URL if it is set."
            ) from None

    async def upload(self, url: str, content: bytes) -> None:
        """The address from files.getUploadURLExternal is its own credential, so no token goes along."""
        try:
            async with self._session.post(url, data=content, proxy=self.proxy, raise_for_status=True):
                pass
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"Slack did not take the file ({type(error).__name__}).") from None


def next_cursor(page: AsyncSlackResponse) -> str | None:
    metadata: dict[str, str] = page.get("response_metadata") or {}
    return metadata.get("next_cursor") or None


async def paged(
    method: Callable[..., Awaitable[AsyncSlackResponse]], key: str, **args: Any
) -> AsyncGenerator[Any, None]:
    """The items under `key`, from all pages. The SDK's own paging would go around `api_call`."""
    cursor = None
    while True:
        page = await method(cursor=cursor, limit=PAGE_SIZE, **args)
        for item in page[key]:
            yield item
        if not (cursor := next_cursor(page)):
            return


def _failure(method: str, response: object) -> Exception:
    if not isinstance(response, AsyncSlackResponse):
        return Unavailable(f"Slack's answer to {method} was unreadable.")
    status = response.status_code
    answer = response.data if isinstance(response.data, dict) else {}
    code = str(answer.get("error") or f"HTTP {status}")
    if status == 429 or code in _THROTTLED:
        wait = response.headers.get("Retry-After", "")
        return Unavailable(f"Slack is throttling {method}.", float(wait) if wait.isdecimal() else _DEFAULT_RETRY_AFTER)
    if code in _BAD_TOKEN:
        return BadToken(f"Slack does not accept the token ({code}).")
    # A 200 that names no error is not Slack's own answer, so the outcome is unknown.
    if status >= 500 or status == 408 or code in _TRANSIENT or code == "HTTP 200":
        return Unavailable(f"Slack could not complete {method} ({code}).")
    remedy = _REMEDIES.get(code, "")
    if code == "missing_scope":
        remedy = f" Add the scope {answer.get('needed', 'that it needs')}, then reinstall the app."
    return SlackRefused(f"Slack refused {method} ({code}).{remedy}", code)
