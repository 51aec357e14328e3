"""Where a model is served. Apart from the adapters, so that reading the settings does not load the SDK."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Endpoint:
    url: str | None
    """None for OpenAI's own."""
    key: str = field(repr=False)
    url_variable: str
    """This and `key_variable` tell the operator what to mend."""
    key_variable: str
