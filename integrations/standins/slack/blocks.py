"""Block Kit's rules, for the blocks that the stand-in knows. It refuses all others."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from integrations.standins.slack.markup import Json

MAX_BLOCKS = 50
# Slack does not document this limit; people report meeting it at about this size.
MAX_SERIALISED_LENGTH = 13_000

Filled = Annotated[str, Field(min_length=1)]
Identifier = Annotated[str, Field(min_length=1, max_length=255)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Styled(_Strict):
    style: dict[Literal["bold", "italic", "strike", "code"], bool] = {}


class _Text(_Styled):
    type: Literal["text"]
    text: Filled


class _Link(_Styled):
    type: Literal["link"]
    url: Annotated[str, Field(pattern=r"^(https?://|mailto:)[^\s/]\S*$", max_length=3000)]
    text: Filled | None = None


class _User(_Styled):
    type: Literal["user"]
    user_id: Filled


class _Group(_Styled):
    type: Literal["usergroup"]
    usergroup_id: Filled


class _Broadcast(_Styled):
    type: Literal["broadcast"]
    range: Literal["here", "channel", "everyone"]


class _Paragraph(_Strict):
    type: Literal["rich_text_section", "rich_text_quote", "rich_text_preformatted"]
    elements: Annotated[list[_Text | _Link | _User | _Group | _Broadcast], Field(min_length=1)]


class _Label(_Strict):
    type: Literal["plain_text"]
    text: Annotated[str, Field(min_length=1, max_length=75)]
    emoji: bool = True


class _Button(_Strict):
    type: Literal["button"]
    text: _Label
    action_id: Identifier
    value: Annotated[str, Field(min_length=1, max_length=2000)] | None = None
    style: Literal["primary", "danger"] | None = None


class _TextObject(_Strict):
    type: Literal["plain_text", "mrkdwn"]
    text: Annotated[str, Field(min_length=1, max_length=3000)]
    verbatim: bool = False


class _Block(_Strict):
    block_id: Identifier | None = None


class _RichText(_Block):
    type: Literal["rich_text"]
    elements: Annotated[list[_Paragraph], Field(min_length=1)]


class _Section(_Block):
    type: Literal["section"]
    text: _TextObject


class _Context(_Block):
    type: Literal["context"]
    elements: Annotated[list[_TextObject], Field(min_length=1, max_length=10)]


class _Actions(_Block):
    type: Literal["actions"]
    elements: Annotated[list[_Button], Field(min_length=1, max_length=25)]


_BLOCKS: TypeAdapter[object] = TypeAdapter(
    list[Annotated[_RichText | _Section | _Context | _Actions, Field(discriminator="type")]]
)


def problem_with(blocks: list[Json]) -> str | None:
    if len(blocks) > MAX_BLOCKS:
        return f"no more than {MAX_BLOCKS} items allowed"
    try:
        _BLOCKS.validate_python(blocks)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{first['msg']} at {first['loc']}"
    id_lists = [[block["block_id"] for block in blocks if block.get("block_id")]]
    id_lists += [[b["action_id"] for b in block["elements"]] for block in blocks if block["type"] == "actions"]
    if any(len(ids) != len(set(ids)) for ids in id_lists):
        return "an id is used twice"
    return None
