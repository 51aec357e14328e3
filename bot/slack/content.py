"""What a message holds: the sender's own words, and the evidence and files that came with them."""

import re

from bot.slack.files import as_file
from bot.slack.links import without_foreign_previews
from bot.slack.payloads import Json, Message, storable
from bot.slack.reading import Reader, mrkdwn_mentions, rich_text_mentions
from engine.domain.source import File, SenderKind


class Content:
    def __init__(self, message: Message, sender: SenderKind) -> None:
        self._message = message
        self._sender = sender
        self._attachments = without_foreign_previews(message)
        # Another bot's own words are in `text` alone.
        blocks = () if sender is SenderKind.BOT else message.blocks or ()
        self._typed = [block for block in blocks if block.get("type") == "rich_text"]

    @property
    def shared_files(self) -> list[Json]:
        """As Slack describes them. The bot need not read back its own."""
        if self._sender is SenderKind.SELF:
            return []
        files = list(self._message.files or ())
        # A bot writes its attachments itself, and so could name any file that Hushfix can open.
        if self._sender is not SenderKind.BOT:
            for attachment in self._attachments:
                if attachment.get("is_share") and isinstance(forwarded := attachment.get("files"), list):
                    files += [file for file in forwarded if isinstance(file, dict)]
        return files

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(dict.fromkeys(filter(None, map(as_file, self.shared_files))))

    def mentions(self, user_id: str) -> bool:
        if self._typed:
            return rich_text_mentions(self._typed, user_id)
        return mrkdwn_mentions(self._message.text or "", user_id)

    def read(self, reader: Reader) -> tuple[str, str]:
        """The sender's words, and the evidence."""
        message = self._message
        text = reader.blocks(self._typed) if self._typed else reader.mrkdwn(message.text or "")
        other_blocks = reader.blocks([block for block in message.blocks or () if block not in self._typed])
        evidence = [
            # Slack echoes a bot's plain text as a block, with other markup.
            other_blocks if other_blocks and _letters(other_blocks) != _letters(text) else "",
            *map(reader.attachment, self._attachments),
            "\n".join(reader.file(file, preview=self._sender is not SenderKind.SELF) for file in message.files or ()),
        ]
        return storable(text).strip(), storable("\n\n".join(filter(None, evidence)))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)
