"""Where a model is served. Apart from the adapters, so that reading the settings does not load the SDK."""

from dataclasses import dataclass, field

_OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Endpoint:
    url: str | None
    """None for OpenAI's own."""
    key: str = field(repr=False)
    url_variable: str
    """This and `key_variable` tell the operator what to mend."""
    key_variable: str

    @property
    def base_url(self) -> str:
        return (self.url or _OPENAI).rstrip("/")

    @property
    def is_openai(self) -> bool:
        return self.base_url == _OPENAI
