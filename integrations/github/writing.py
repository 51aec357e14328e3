"""Comments, reviews and reactions, on their way to GitHub."""

from collections.abc import Sequence
from contextlib import suppress

from engine.domain.source import Attachment, Mark, Post
from integrations.github import bodies, markers
from integrations.github.client import Client, Missing, Need
from integrations.github.conversation import read_messages, read_opening
from integrations.github.keys import Key, Part
from integrations.github.payloads import Identified, Reaction

_REACTIONS = {
    Mark.SEEN: "eyes",
    Mark.WORKING: "eyes",
    Mark.DONE: "rocket",
    Mark.ASKED: "confused",
    Mark.FAILED: "confused",
}
_PATHS: dict[str, str] = {
    Part.OPENING: "/issues/{number}",
    Part.COMMENT: "/issues/comments/{id}",
    Part.LINE: "/pulls/comments/{id}",
    Part.REVIEW: "/pulls/{number}/reviews/{id}",
}


class Writer:
    """A reference is `part:id:marker`: enough to revise a Post without reading it first."""

    def __init__(self, client: Client, handle: str) -> None:
        self._client = client
        self._handle = handle

    async def send(self, place: Key, content: Post | Attachment, marker: str) -> str:
        if isinstance(content, Attachment):
            return await self._comment(place, bodies.attachment(content, marker), marker)
        footer = bodies.how_to_answer(self._handle, content.approval_id)
        if content.notes and (reference := await self._review(place, content, footer, marker)):
            return reference
        return await self._comment(
            place, bodies.post(bodies.with_notes(content.text, content.notes), marker, footer), marker
        )

    async def find(self, place: Key, marker: str) -> str | None:
        # Everywhere in the Thread, because a review or a reply may have gone out as a plain comment.
        opening = await read_opening(self._client, place.thread)
        login = await self._client.login(place.repo)
        for group in await read_messages(self._client, place.thread, opening):
            for message in group:
                if message.written.is_ours(login) and markers.line_of(message.written.body) == markers.line(marker):
                    return f"{message.key.part}:{message.key.id}:{marker}"
        return None

    async def revise(self, place: Key, reference: str, text: str) -> None:
        part, part_id, marker = reference.split(":", 2)
        path = _PATHS[part].format(number=place.numbered, id=part_id)
        method, body = "PUT" if part == Part.REVIEW else "PATCH", {"body": bodies.post(text, marker)}
        await self._client.write(place.repo, method, path, _need("edit a comment on", place), body)

    async def mark(self, message: Key, mark: Mark, replacing: Sequence[Mark]) -> None:
        if message.part not in (Part.OPENING, Part.COMMENT, Part.LINE):
            return
        repo, need = message.repo, _need("react on", message)
        path = _PATHS[message.part].format(number=message.numbered, id=message.id) + "/reactions"
        wanted = _REACTIONS.get(mark)
        with suppress(Missing):  # The message was deleted.
            if wanted and wanted not in map(_REACTIONS.get, replacing):
                await self._client.write(repo, "POST", path, need, {"content": wanted})
            if stale := {_REACTIONS.get(each) for each in replacing} - {wanted, None}:
                us = f"@{await self._client.login(repo)}"
                for reaction in await self._client.every(repo, path, Reaction, need):
                    if reaction.user.id == us and reaction.content in stale:
                        await self._client.write(repo, "DELETE", f"{path}/{reaction.id}", need)

    async def _review(self, place: Key, post: Post, footer: str, marker: str) -> str | None:
        notes = [
            {"path": note.path, "line": note.line, "side": "RIGHT", "body": bodies.post(note.text, "note")}
            for note in post.notes
        ]
        review = {"event": "COMMENT", "body": bodies.post(post.text, marker, footer), "comments": notes}
        commit = {"commit_id": post.commit} if post.commit else {}
        answer = await self._client.send(place.repo, "POST", f"/pulls/{place.numbered}/reviews", body=review | commit)
        if answer.status == 422:  # A line is not part of the diff.
            return None
        created = self._client.check(answer, place.repo, _need("review", place)).read(Identified)
        return f"{Part.REVIEW}:{created.id}:{marker}"

    async def _comment(self, place: Key, body: str, marker: str) -> str:
        repo, number, need = place.repo, place.numbered, _need("comment on", place)
        if place.part == Part.LINE:
            path = f"/pulls/{number}/comments/{place.id}/replies"
            answer = await self._client.send(repo, "POST", path, body={"body": body})
            # If the comment on the line is gone, the answer is still owed.
            if answer.status not in (404, 422):
                return f"{Part.LINE}:{self._client.check(answer, repo, need).read(Identified).id}:{marker}"
        answer = await self._client.write(repo, "POST", f"/issues/{number}/comments", need, {"body": body})
        return f"{Part.COMMENT}:{answer.read(Identified).id}:{marker}"


def _need(action: str, place: Key) -> Need:
    # "Pull requests: write" covers a pull request's comments, and without it Hushfix would not have come this far.
    return Need(f"{action} number {place.number} of", "Issues: write")
