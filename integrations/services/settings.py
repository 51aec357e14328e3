"""A `[services.NAME]` table of hushfix.toml."""

import base64
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator

from integrations.services.rules import Rule, Rules

DOMAIN = ".service"
ServiceName = Annotated[str, StringConstraints(pattern=r"^[a-z]([a-z0-9-]{0,28}[a-z0-9])?$")]

_URL = re.compile(r"https?://([\w-]{1,63}(\.[\w-]{1,63})*|\[[0-9a-fA-F:.]+\])(:\d+)?(/[\w.~%@+:=,-]+)*/?", re.ASCII)
_ONLY_FOR = {
    "read": ("http", "python", "npm"),
    "write": ("http", "python", "npm"),
    "tools": ("mcp",),
    "write_tools": ("mcp",),
    "extra": ("python",),
}


class ServiceSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    kind: Literal["http", "python", "npm", "mcp"] = "http"
    url: str
    about: str = Field(default="", max_length=2000)
    key_variable: str | None = None
    header: str | None = None
    prefix: str | None = None
    user: str | None = None
    read: tuple[str, ...] = ("GET /**",)
    write: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    write_tools: tuple[str, ...] = ()
    extra: bool = False
    timeout_seconds: float = Field(default=60, gt=0)

    @property
    def origin(self) -> str:
        return "{}://{}".format(*urlsplit(self.url))

    @property
    def rules(self) -> Rules:
        read, write = (tuple(map(Rule.parse, rules)) for rules in (self.read, self.write))
        return Rules(urlsplit(self.url).path.rstrip("/"), read, write)

    def credential(self, key: str | None) -> dict[str, str]:
        """The header that carries the key."""
        if key is None:
            return {}
        if self.user is not None:
            return {"Authorization": "Basic " + base64.b64encode(f"{self.user}:{key}".encode()).decode()}
        prefix = self.prefix if self.prefix is not None else "" if self.header else "Bearer"
        return {self.header or "Authorization": f"{prefix}{'' if prefix.endswith('=') else ' '}{key}".strip()}

    @model_validator(mode="before")
    @classmethod
    def _as_other_tools_have_it(cls, table: object) -> object:
        if isinstance(table, dict) and "command" in table:
            raise ValueError(
                "an MCP server over stdio would run on the host, outside any sandbox. "
                "Run it yourself with Streamable HTTP, and give its url"
            )
        if isinstance(table, dict) and table.keys() & {"key", "token", "password"}:
            raise ValueError("no key belongs in this file. Put it in .env, and its variable's name in key_variable")
        return table

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        if not _URL.fullmatch(url) or urlsplit(url).port == 0 or {".", ".."} & set(url.split("/")):
            raise ValueError("must be an http:// or https:// URL with no user, password or query")
        return url

    @field_validator("key_variable")
    @classmethod
    def _variable(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("must be the name of a variable in capitals, such as ORDERS_KEY, and not the key itself")
        if name.startswith("HUSHFIX_"):
            raise ValueError("must not start with HUSHFIX_, which is kept for Hushfix's own variables")
        return name

    @field_validator("header")
    @classmethod
    def _header_name(cls, name: str) -> str:
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise ValueError('must be only the name of a header, such as "X-Api-Key"')
        return name

    @field_validator("prefix", "user")
    @classmethod
    def _fits_a_header(cls, text: str) -> str:
        if not text.isascii() or not text.isprintable() or ":" in text:
            raise ValueError("must be one line of ASCII, without a colon")
        return text.strip()

    @field_validator("read", "write")
    @classmethod
    def _rules(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        for rule in rules:
            Rule.parse(rule)
        return rules

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = self.model_fields_set
        for key, kinds in _ONLY_FOR.items():
            if key in given and self.kind not in kinds:
                raise ValueError(f"{key} is only for the kind {' or '.join(kinds)}")
        if given & {"header", "prefix", "user"} and not self.key_variable:
            raise ValueError("header, prefix and user say how a key is sent, so key_variable is required")
        if "user" in given and given & {"header", "prefix"}:
            raise ValueError("user means Basic authentication, which takes no header or prefix")
        if self.kind == "mcp" and not (self.tools or self.write_tools):
            raise ValueError("list the tools that Workers may call in tools, or in write_tools if they change anything")
        if both := set(self.tools) & set(self.write_tools):
            raise ValueError(f"{min(both)} is in both tools and write_tools")
        return self
