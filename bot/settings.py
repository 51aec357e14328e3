"""Settings, read once: hushfix.toml, and secrets from the environment or `.env`."""

import difflib
import os
import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Literal

from dotenv import dotenv_values
from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from bot.policy_checks import inconsistencies
from bot.problems import describe
from bot.service_checks import network_problems
from engine.domain.policy import Git, Limits, Machines, Policy, Repo, RepoName, Table
from integrations.machines.settings import MachineSettings
from integrations.models.endpoint import Endpoint
from integrations.services.settings import ServiceName, ServiceSettings

# Each role, with the one whose model and endpoint it has unless it is given its own.
ROLES = {"router": None, "worker": None, "triage": "router", "review": "worker"}


class BadSettings(Exception):
    pass


Api = Literal["chat", "responses"]


class RoleModel(Table):
    name: str = Field(min_length=1)
    api: Api | None = None
    reasoning: str | None = Field(default=None, min_length=1)
    context_tokens: int | None = Field(default=None, ge=4000)

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value


class Models(Table):
    api: Api = "chat"
    router: RoleModel
    worker: RoleModel
    triage: RoleModel | None = None
    review: RoleModel | None = None


class GitHub(Table):
    handle: str = Field(default="hushfix", pattern=r"^[A-Za-z0-9][A-Za-z0-9-]{0,38}$")
    poll_seconds: float | None = Field(default=None, gt=0)


class Config(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=8377, ge=0, le=65535)
    models: Models
    policy: Policy
    repos: dict[RepoName, Repo] = Field(default_factory=dict)
    github: GitHub = GitHub()
    git: Git = Git()
    limits: Limits = Limits()
    sandbox: MachineSettings = MachineSettings()
    machines: Machines = Machines()
    services: dict[ServiceName, ServiceSettings] = Field(default_factory=dict)


class Environment(BaseSettings):
    model_config = SettingsConfigDict(
        env_file=".env", env_file_encoding="utf-8-sig", extra="ignore", env_ignore_empty=True, frozen=True
    )

    slack_bot_token: SecretStr | None = None
    slack_app_token: SecretStr | None = None
    slack_signing_secret: SecretStr | None = None
    slack_api_url: str | None = None
    github_token: SecretStr | None = None
    github_app_id: str | None = None
    github_private_key: SecretStr | None = None
    github_webhook_secret: SecretStr | None = None
    github_api_url: str | None = None
    openai_api_key: SecretStr | None = None
    openai_base_url: str | None = None
    hushfix_router_api_key: SecretStr | None = None
    hushfix_router_base_url: str | None = None
    hushfix_triage_api_key: SecretStr | None = None
    hushfix_triage_base_url: str | None = None
    hushfix_worker_api_key: SecretStr | None = None
    hushfix_worker_base_url: str | None = None
    hushfix_review_api_key: SecretStr | None = None
    hushfix_review_base_url: str | None = None
    database_url: SecretStr | None = None
    hushfix_home: Path = Path("~/.local/state/hushfix")

    @field_validator("*", mode="before")
    @classmethod
    def _without_pasted_spaces(cls, value: object) -> object:
        return value.strip() if isinstance(value, str) else value

    @property
    def home(self) -> Path:
        return self.hushfix_home.expanduser().absolute()

    @property
    def store_url(self) -> str:
        url = reveal(self.database_url) or f"sqlite:///{self.home / 'hushfix.db'}"
        scheme, _, rest = url.partition("://")
        dialect = {"postgres": "postgresql"}.get(scheme, scheme.partition("+")[0])
        if dialect not in ("sqlite", "postgresql") or rest in ("", "/", "/:memory:"):
            raise BadSettings("DATABASE_URL must be postgresql://user:password@host/name or sqlite:///path/to/file.db.")
        return f"{dialect}://{rest}"

    @property
    def secrets(self) -> list[str]:
        values = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        return values + re.findall(r"://[^:/]*:(.+)@", reveal(self.database_url))

    def endpoint(self, role: str | None) -> Endpoint:
        """A key is never sent to another address than the one that it was set beside."""
        if role is None:
            return Endpoint(self.openai_base_url, reveal(self.openai_api_key), "OPENAI_BASE_URL", "OPENAI_API_KEY")
        url, key = f"hushfix_{role}_base_url", f"hushfix_{role}_api_key"
        inherited = self.endpoint(ROLES[role])
        if getattr(self, url):
            return Endpoint(getattr(self, url), reveal(getattr(self, key)), url.upper(), key.upper())
        if getattr(self, key):
            return replace(inherited, key=reveal(getattr(self, key)), key_variable=key.upper())
        return inherited

    def require_for(self, config: Config) -> None:
        has_app = self.github_app_id and self.github_private_key
        needs = {
            "SLACK_BOT_TOKEN: the Slack app's Bot User OAuth Token (xoxb-…)": self.slack_bot_token,
            "SLACK_APP_TOKEN (xapp-…) for Socket Mode, or SLACK_SIGNING_SECRET for HTTP": (
                self.slack_app_token or self.slack_signing_secret
            ),
            **{
                f"{endpoint.key_variable}: any value will do for a local server that checks none": endpoint.key
                for endpoint in map(self.endpoint, ROLES)
            },
            "GITHUB_TOKEN, or both GITHUB_APP_ID and GITHUB_PRIVATE_KEY": self.github_token
            or has_app
            or not config.repos,
        }
        if missing := [f"\n  {name}" for name, present in needs.items() if not present]:
            raise BadSettings(f"Set these in the environment or in .env:{''.join(missing)}")
        if reveal(self.slack_bot_token).startswith("xapp-") or reveal(self.slack_app_token).startswith("xoxb-"):
            raise BadSettings("The Slack tokens are mixed up: SLACK_BOT_TOKEN is xoxb-…, and SLACK_APP_TOKEN xapp-….")
        for name in (name for name in type(self).model_fields if name.endswith(("_api_url", "_base_url"))):
            if (url := getattr(self, name)) and not re.match(r"https?://\S+$", url):
                raise BadSettings(f"{name.upper()} must be an address that starts with https:// or http://.")


def reveal(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def _variables() -> dict[str, str]:
    try:
        from_file = dotenv_values(".env", encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise BadSettings(f".env cannot be read as UTF-8 text: {error}") from error
    return {name: (os.environ.get(name) or from_file.get(name) or "").strip() for name in (*os.environ, *from_file)}


def service_keys(config: Config) -> dict[str, str]:
    """The key of each named service that has one."""
    variables, keys, problems = _variables(), {}, []
    for name, service in config.services.items():
        if variable := service.key_variable:
            key = keys[name] = variables.get(variable, "")
            if not key:
                problems.append(f"{variable}: the key of services.{name}")
            elif not re.fullmatch(r"[ -~]{8,}", key):  # A shorter one would be blanked in innocent downloads.
                problems.append(
                    f"{variable}: the key of services.{name} must be one line of 8 or more ASCII characters"
                )
    if problems:
        raise BadSettings("Set these in the environment or in .env:" + "".join(f"\n  {line}" for line in problems))
    return keys


def load_environment() -> Environment:
    names, environment = _variables(), Environment()
    # Ignored, a mistyped one would send a role's requests to the default provider.
    known = [name.upper() for name in Environment.model_fields]
    for name in names:
        if re.fullmatch(r"HUSHFIX_\w+_(URL|KEY)", name) and name not in known:
            raise BadSettings(
                f"There is no variable {name}. Did you mean {difflib.get_close_matches(name, known, 1, 0)[0]}?"
            )
    return environment


def load_config(path: Path) -> Config:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError as error:
        raise BadSettings(
            f"There is no {path}. Start from hushfix.example.toml, or name a file with --config."
        ) from error
    except UnicodeDecodeError as error:
        raise BadSettings(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise BadSettings(f"{path} cannot be read as TOML: {error}") from error
    try:
        config = Config.model_validate(table)
        problems = inconsistencies(config.policy, config.repos) + network_problems(config.repos, config.services)
    except ValidationError as error:
        problems = describe(error, Config)
    if problems:
        raise BadSettings(f"{path} needs mending:" + "".join(f"\n  {problem}" for problem in problems))
    return config
