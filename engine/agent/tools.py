"""Tools: a pydantic model that describes and checks the arguments, and a function that takes it."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from engine.domain.errors import Refused
from engine.domain.model import ToolCall, ToolSpec

Arguments = TypeVar("Arguments", bound=BaseModel)

_NOT_FOR_MODELS = ("title", "default", "pattern", "minLength", "maxLength", "minItems", "minimum")


@dataclass(frozen=True)
class Tool(Generic[Arguments]):
    name: str
    arguments: type[Arguments]
    run: Callable[[Arguments], Awaitable[str]]
    """Raises `Refused` with what the model should do instead."""
    rank: int = 0
    """Of the calls of one message, the lowest runs first."""
    given: ToolSpec | None = None
    """If it is described by someone else."""

    @property
    def spec(self) -> ToolSpec:
        return self.given or describe(self.name, self.arguments)


@cache
def describe(name: str, arguments: type[BaseModel]) -> ToolSpec:
    schema = arguments.model_json_schema()
    parameters = _inlined(schema, schema.pop("$defs", {}))
    parameters.pop("description")
    return ToolSpec(name, " ".join(inspect.cleandoc(arguments.__doc__ or "").split()), parameters)


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    """Without references, which some servers cannot follow, and without what only distracts a model."""
    if isinstance(node, list):
        return [_inlined(child, definitions) for child in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(definitions[node["$ref"].rpartition("/")[2]], definitions)
    return {
        key: _inlined(child, definitions)
        for key, child in node.items()
        if key not in _NOT_FOR_MODELS or isinstance(child, dict)  # An argument may have such a name.
    }


def explain(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'arguments'}: {problem['msg']}" for problem in error.errors()[:5]
    )


async def call(tools: Sequence[Tool[Any]], request: ToolCall) -> str:
    """A wrong call comes back as a result, never as an exception."""
    tool = next((tool for tool in tools if tool.name == request.name), None)
    if tool is None:
        return f"Error: there is no tool {request.name!r}. You have: {', '.join(tool.name for tool in tools)}."
    try:
        arguments = tool.arguments.model_validate_json(request.arguments or "{}")
    except ValidationError as error:
        return f"Error: {tool.name} did not run. {explain(error)}"
    try:
        return await tool.run(arguments)
    except Refused as refusal:
        return f"Error: {refusal}"
