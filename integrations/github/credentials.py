"""The two ways in which Hushfix can sign in to GitHub."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Token:
    value: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class AppKey:
    app_id: int | str
    private_key_pem: str = field(repr=False)
