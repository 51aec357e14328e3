"""The Model port, for OpenAI and every server that speaks one of its APIs."""

import asyncio
from collections.abc import Sequence
from typing import Any

import openai

from engine.domain.errors import Refused, Unavailable
from engine.domain.model import Completion, CutOff, Message, NoAnswer, ToolSpec
from integrations.models.chat import Chat
from integrations.models.endpoint import Endpoint
from integrations.models.history import Maker, digest
from integrations.models.objections import Objection
from integrations.models.responses import Responses
from integrations.models.usage import tokens_of
from integrations.models.wire import Api, Calls, Concession, Question, Reply, is_whole

_APIS: dict[str, Api] = {"chat": Chat(), "responses": Responses()}


def connect(endpoint: Endpoint) -> openai.AsyncOpenAI:
    # No retries here: the engine's own survive a restart, and tell people why they wait.
    return openai.AsyncOpenAI(
        api_key=endpoint.key,
        base_url=endpoint.base_url,
        max_retries=0,
        timeout=openai.Timeout(None, connect=10),
        http_client=openai.DefaultAioHttpClient(),
    )


class ServedModel:
    def __init__(
        self,
        client: openai.AsyncOpenAI,
        endpoint: Endpoint,
        name: str,
        *,
        api: str,
        timeout: float,
        reasoning: str | None = None,
    ) -> None:
        self._client = client
        self._endpoint = endpoint
        self.name = name
        self._api = _APIS[api]
        self._timeout = timeout
        self._reasoning = reasoning
        self._maker = Maker(digest(api, endpoint.base_url, name), self._api.owns_untagged)
        self._learned: frozenset[Concession] = frozenset()

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], conversation: str = ""
    ) -> Completion:
        """A refusal that can be met is met at once, each in one way only, so that the loop ends."""
        conceded = self._learned
        while True:
            question = self._question(messages, tools, conversation, conceded)
            try:
                answer = await self._post(question)
                break
            except Objection as objection:
                remedy = next((one for one in objection.remedies() if self._may_help(one, question)), None)
                if remedy is None:
                    raise objection.explain(self.name, self._endpoint, conceded) from objection
                conceded |= {remedy}
        self._learned |= conceded - {Concession.WITHOUT_THESE_IMAGES, Concession.FRESH_START}
        try:
            reply = self._api.read(answer, Calls(messages))
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise self._unreadable() from error
        completion = Completion(self._maker.sign(reply.message, conceded), tokens_of(answer, question, reply.message))
        _require_usable(reply, completion)
        return completion

    def _question(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], conversation: str, conceded: frozenset[Concession]
    ) -> Question:
        takes_key = (self._api.has_cache_key or self._endpoint.is_openai) and Concession.NO_CACHE_KEY not in conceded
        # Hashed, because a conversation is named after its channel.
        cache_key = digest(conversation) if conversation and takes_key else ""
        effort = "none" if Concession.NO_REASONING in conceded else self._reasoning
        return Question(self.name, self._maker.fit(messages, conceded), tools, effort, cache_key, conceded)

    def _may_help(self, concession: Concession, question: Question) -> bool:
        match concession:
            case _ if concession in question.concessions:
                return False
            case Concession.NO_REASONING:
                return not self._reasoning
            case Concession.NO_IMAGES | Concession.WITHOUT_THESE_IMAGES:
                return any(message.images for message in question.messages)
            case Concession.FRESH_START:
                return bool(self._maker.own_places(question.messages))
            case _:
                return True

    async def _post(self, question: Question) -> Any:
        body = {name: value for name, value in self._api.write(question).items() if value is not None}
        try:
            # Our own deadline: the SDK reports a refused connection as a timeout too.
            async with asyncio.timeout(self._timeout):
                # Posted as it is: the SDK's typed call walks every message, and so slows down with each step.
                answer = await self._client.post(self._api.path, body=body, cast_to=object)
        except openai.APIStatusError as error:
            raise Objection(error.status_code, error.body, error.response.headers.get("retry-after", "")) from error
        except TimeoutError as error:
            raise NoAnswer(f"My model does not answer: nothing came in {self._timeout:g} s.") from error
        except openai.APIError as error:
            place, variable = self._client.base_url.host, self._endpoint.url_variable
            raise Unavailable(f"My model cannot be reached: no connection to {place}; see {variable}.") from error
        except ValueError as error:
            raise self._unreadable() from error
        if isinstance(answer, dict) and answer.get("error"):
            raise Objection.within(answer["error"])
        return answer

    def _unreadable(self) -> NoAnswer:
        variable = self._endpoint.url_variable
        return NoAnswer(f"My model's server sends no {self._api.noun}: check {variable}, which usually ends in /v1.")


def _require_usable(reply: Reply, completion: Completion) -> None:
    if any(map(is_whole, reply.message.calls)):
        return
    if reply.ending == "declined":
        raise Refused("My model declined to answer this.")
    if reply.ending == "broken":
        raise NoAnswer("My model broke off its answer.")
    # An answer that is longer than its request would not be saved by a shorter history.
    if reply.ending == "cut" and not reply.message.text and completion.tokens.input > completion.tokens.output:
        raise CutOff(completion)
