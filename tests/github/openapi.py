"""Checks HTTP exchanges against an OpenAPI 3.0 description."""

import json
import re
from dataclasses import dataclass
from functools import cache, reduce

from jsonschema import Draft4Validator, FormatChecker


@dataclass
class Exchange:
    method: str
    path: str
    query: dict
    sent: object
    status: int
    answer: object


@cache
def load(path):
    return Description(json.loads(path.read_bytes(), object_hook=_allow_null))


def _allow_null(node):
    """JSON Schema does not know OpenAPI's `nullable`."""
    if node.get("nullable") is True:
        return {"anyOf": [{"type": "null"}, {key: node[key] for key in node if key != "nullable"}]}
    return node


class Description:
    def __init__(self, document):
        self._document = document
        self._validator = Draft4Validator(document, format_checker=FormatChecker())

    def example(self, method, template, status):
        content = self._document["paths"][template][method]["responses"][str(status)]["content"]
        [example] = content["application/json"]["examples"].values()
        return self._resolve(example)["value"]

    def template(self, path):
        fitting = [each for each in self._document["paths"] if re.fullmatch(re.sub(r"{\w+}", "[^/]+", each), path)]
        return min(fitting, key=lambda each: each.count("{"), default=None)

    def problems(self, exchange):
        operation = self._document["paths"].get(self.template(exchange.path), {}).get(exchange.method.lower())
        if not operation:
            return [f"no operation {exchange.method} {exchange.path}"]
        return [
            *self._query(operation, exchange),
            *self._body(operation, exchange),
            *self._answer(operation, exchange),
        ]

    def _query(self, operation, exchange):
        parameters = map(self._resolve, operation.get("parameters", []))
        schemas = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
        values = {name: int(value) if value.isdecimal() else value for name, value in exchange.query.items()}
        return self._check({"properties": schemas, "additionalProperties": False}, values)

    def _body(self, operation, exchange):
        if "requestBody" not in operation:
            return [] if exchange.sent is None else ["a body where none is described"]
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        return self._check({**schema, "additionalProperties": False}, exchange.sent)

    def _answer(self, operation, exchange):
        described = self._resolve(operation["responses"].get(str(exchange.status), {}))
        if exchange.status == 304 or (described and exchange.status in (204, 302)):
            return [] if exchange.answer is None else ["an answer where none is described"]
        if "content" in described:
            schema = described["content"]["application/json"]["schema"]
        elif exchange.status >= 400:  # The description leaves out errors that any call can give.
            schema = {"$ref": "#/components/schemas/basic-error"}
        else:
            return [f"status {exchange.status} is not described"]
        return self._check(schema, exchange.answer)

    def _check(self, schema, value):
        errors = self._validator.evolve(schema=schema).iter_errors(value)
        return [f"{error.json_path}: {error.message[-200:]}" for error in errors]

    def _resolve(self, node):
        if "$ref" not in node:
            return node
        return reduce(dict.__getitem__, node["$ref"].split("/")[1:], self._document)
