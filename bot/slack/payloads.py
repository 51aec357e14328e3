"""The parts of Slack's payloads that the bot relies on, checked where they come in."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator

Json = dict[str, Any]
Id = Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]{0,39}$")]
Timestamp = Annotated[str, Field(pattern=r"^[0-9]{1,11}\.[0-9]{1,6}$")]

# Edits, deletions, joins and the like have other subtypes.
NEW_CONTENT = (None, "bot_message", "file_share", "me_message", "thread_broadcast")


def storable(text: str) -> str:
    """JSON can carry NULs and halves of surrogate pairs, which a database or an encoder refuses."""
    return text.replace("\0", "").encode(errors="replace").decode()


Name = Annotated[str, AfterValidator(storable)]


class Malformed(Exception):
    """A payload that no retry can make readable."""


class BotProfile(BaseModel):
    name: Name | None = None
    app_id: str | None = None


class _Edit(BaseModel):
    ts: Timestamp


class Message(BaseModel):
    ts: Timestamp
    thread_ts: Timestamp | None = None
    channel: Id
    channel_type: str | None = None
    user: Id | None = None
    team: str | None = None
    user_team: str | None = None
    bot_id: Id | None = None
    app_id: str | None = None
    username: Name | None = None
    bot_profile: Annotated[BotProfile, Field(default_factory=BotProfile)]
    text: str | None = None
    blocks: list[Json] | None = None
    attachments: list[Json] | None = None
    files: list[Json] | None = None
    edited: _Edit | None = None

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: object) -> object:
        return (
            {key: value for key, value in fields.items() if value is not None} if isinstance(fields, dict) else fields
        )

    @model_validator(mode="after")
    def _has_sender(self) -> "Message":
        if not (self.user or self.bot_id):
            raise ValueError("a message needs a user or a bot_id")
        return self


class Change(BaseModel):
    ts: Timestamp
    """Of the change, not of the message."""
    channel: Id
    channel_type: str | None = None
    message: Json
    previous_message: Json | None = None


class Deletion(BaseModel):
    channel: Id
    deleted_ts: Timestamp


class Move(BaseModel):
    """Someone joins or leaves a channel."""

    channel: Id
    user: Id


class _Event(BaseModel):
    type: str
    subtype: str | None = None


class _Installation(BaseModel):
    team_id: str | None = None


class Callback(BaseModel):
    team_id: str
    event: _Event
    authorizations: list[_Installation] = []

    @property
    def teams(self) -> set[str | None]:
        """In a shared channel `team_id` may be the sender's, and only `authorizations` names ours."""
        return {self.team_id, *(installation.team_id for installation in self.authorizations)}


class Challenge(BaseModel):
    challenge: str


class Named(BaseModel):
    id: Id


class _Clicker(Named):
    team_id: str | None = None


class _Container(BaseModel):
    channel_id: Id | None = None
    thread_ts: Timestamp | None = None


class _Action(BaseModel):
    action_id: str
    value: str | None = None


class Click(BaseModel):
    team: Named
    user: _Clicker
    container: _Container
    actions: Annotated[list[_Action], Field(min_length=1)]


class Decision(BaseModel):
    value: Annotated[int, Field(ge=0, lt=2**63)]


Model = TypeVar("Model", bound=BaseModel)


def parse(model: type[Model], payload: object) -> Model:
    try:
        return model.model_validate(payload)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "payload"
        raise Malformed(f"{place}: {problem['msg']}") from None
