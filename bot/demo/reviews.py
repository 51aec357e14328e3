"""What has been said and done on the pull requests, as GitHub's stand-in holds it."""

from collections.abc import Iterator
from dataclasses import dataclass

from integrations.github import markers
from integrations.github.keys import Key, Part
from integrations.standins.github.git import run_git
from integrations.standins.github.records import Comment, Review
from integrations.standins.github.repo import Pull, Repo

HUSHFIX = "Hushfix"

_VERDICTS = {"CHANGES_REQUESTED": "requested changes", "APPROVED": "approved"}


@dataclass(frozen=True)
class Patch:
    """One version of a pull request."""

    pull: Pull
    diff: bytes
    commit_subject: str
    is_update: bool

    @property
    def pull_number(self) -> int:
        return self.pull.number


@dataclass(frozen=True)
class Deed:
    key: str
    """Of its Trigger."""
    pull_number: int
    author: str
    act: str
    text: str = ""


async def read_patch(repo: Repo, pull: Pull, is_update: bool) -> Patch:
    diff = await run_git(repo.path, "diff", "--binary", f"{pull.base_sha}...{pull.head_sha}")
    return Patch(pull, diff, (await repo.git("log", "-1", "--format=%s", pull.head_sha)).strip(), is_update)


def deeds(repo: Repo) -> Iterator[Deed]:
    for pull in repo.pulls:
        thread = Key(repo.name, pull.number)
        for review in pull.reviews:
            # A lone comment on a line comes in an empty review, which nobody sees.
            if review.body or review.state in _VERDICTS:
                yield _written(thread.at(Part.REVIEW, review.id), review, _VERDICTS.get(review.state, "reviewed"))
            for comment in review.comments:
                act = "replied in the thread on" if comment.parent else "commented on"
                yield _written(thread.at(Part.LINE, comment.id), comment, f"{act} {comment.path}:{comment.line}")
        for comment in pull.comments:
            yield _written(thread.at(Part.COMMENT, comment.id), comment, "commented")
        if pull.state == "merged":
            yield Deed(str(thread.at(Part.MERGED, 1)), pull.number, "", f"merged into {pull.base}")


def _written(key: Key, post: Comment | Review, act: str) -> Deed:
    return Deed(str(key), key.numbered, HUSHFIX if post.by_bot else post.author, act, markers.without(post.body))
