"""What a sandbox's request to an HTTP service or a registry leads to."""

import asyncio
import re
from contextlib import AsyncExitStack
from dataclasses import replace
from urllib.parse import unquote

from engine.domain.errors import Refused, Unavailable
from engine.domain.network import Warden
from integrations.services.links import OwnLinks
from integrations.services.registries import LAYOUTS, Registry
from integrations.services.rules import check_no_override, check_path
from integrations.services.settings import DOMAIN
from integrations.services.upstream import Answer, NotSent, Upstream, without
from integrations.services.wire import Client, Exchange, Request

_LINKING_HEADERS = (b"location", b"content-location", b"link")
_SWAPS_HOSTS = re.compile(r"npm/(9|\d\d)\.")
_LONGEST_SHOWN = 300


class Gateway:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._name, self._rules = upstream.name, upstream.settings.rules
        self._own = OwnLinks(upstream.settings.url, upstream.name + DOMAIN)
        self._registry = Registry(upstream, self._own) if upstream.settings.kind in LAYOUTS else None

    async def serve(self, client: Client, opening: bytes, warden: Warden | None) -> None:
        exchange = Exchange(client, opening)
        request = await exchange.receive()
        check_path(request.path)
        names = [name.decode() for name, _ in request.headers]
        await asyncio.to_thread(check_no_override, names, request.query, request.form)  # A form can be large.
        async with AsyncExitStack() as stack:
            answer = await self._answer(stack, exchange, request, warden)
            await exchange.reply(self._relinked(request, answer))

    async def _answer(
        self, stack: AsyncExitStack, exchange: Exchange, request: Request, warden: Warden | None
    ) -> Answer:
        method, path = request.method, request.path
        is_read = self._rules.is_read(method, path)
        is_write = not is_read and self._rules.is_write(method, path)
        registry = self._registry if method in ("GET", "HEAD") and not is_write else None
        if not (is_read or is_write or registry):
            raise self._refusal(request)
        if warden:
            await warden.reading(self._name)
        if is_write:
            return await self._write(stack, exchange, request, warden)
        if registry and (file := await registry.locate(request.target)):
            return (await registry.fetch(stack, method, file, request.headers))[0]
        if not is_read:
            raise self._refusal(request)
        return await self._upstream.send(stack, method, request.target, request.headers, request.body)

    async def _write(
        self, stack: AsyncExitStack, exchange: Exchange, request: Request, warden: Warden | None
    ) -> Answer:
        # Spelled one way, so that a repeat is recognised.
        action = f"{request.method} {unquote(request.path).rstrip('/') or '/'}"[:_LONGEST_SHOWN]
        if warden is None:
            raise Refused(f"{action} would change {self._name}, which setup and tests may only read.")
        async with warden.writing(self._name, action):
            try:
                # A client that gives up never learns the outcome, and is the likeliest to try again.
                async with exchange.while_client_waits():
                    answer = await self._upstream.send(
                        stack, request.method, request.target, request.headers, request.body
                    )
                if answer.status in (502, 504):
                    raise Unavailable(f"The service {self._name} answered {answer.status}.")
                return answer
            except (NotSent, Refused) as error:
                known = error
            except Unavailable as error:
                raise Unavailable(f"{error} The write may have taken effect: look before you repeat it.") from None
        raise known

    def _refusal(self, request: Request) -> Refused:
        rules = self._rules
        return Refused(
            f"The service {self._name} does not take {request.method} {request.path[:_LONGEST_SHOWN]}. "
            f"Reads: {rules.listed(rules.read)}. Writes: {rules.listed(rules.write)}. "
            f"An admin can add it to read or write under [services.{self._name}]"
            + (f", without the leading {rules.base}." if rules.base else ".")
        )

    def _relinked(self, request: Request, answer: Answer) -> Answer:
        headers = [(n, self._own(value) if n.lower() in _LINKING_HEADERS else value) for n, value in answer.headers]
        is_text = re.search("html|json", answer.header(b"content-type"))
        is_page = is_text and self._registry and not self._registry.package_of(request.path)
        # npm swaps the host itself, and then writes the real one into a lock file.
        if not is_page or _SWAPS_HOSTS.match(request.header(b"user-agent")):
            return replace(answer, headers=headers)
        return replace(answer, headers=without(headers, {b"content-length"}), body=self._own.stream(answer.body))
