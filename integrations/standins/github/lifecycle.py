"""How pull requests open, follow pushes and end."""

import re

from integrations.standins.github import events, git
from integrations.standins.github.hosted import NO_COMMIT, PERSON, Hosted
from integrations.standins.github.records import Issue, IssueEvent, Pull, now

_KEPT_IN_HISTORY = ("assigned", "closed", "reopened", "review_requested")
_CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +(?:([\w.-]+/[\w.-]+))?#(\d+)\b", re.IGNORECASE)


def add_pull(
    repo: Hosted, head: str, base: str, *, title: str, body: str, draft: bool, author: str, fork: Hosted | None = None
) -> Pull:
    number = repo.take_number()
    pull = Pull(
        number=number,
        url=f"{repo.url}/pull/{number}",
        title=title,
        body=body,
        author=author,
        head=head,
        base=base,
        draft=draft,
        head_sha=(fork or repo).heads[head],
        base_sha=repo.heads[base],
        fork=fork,
    )
    repo.pulls.append(pull)
    if fork:
        fork.upstreams.add(repo)
    return pull


async def announce(repo: Hosted, issue: Issue, action: str, sender: str, **more: object) -> None:
    issue.updated = now()
    if action in _KEPT_IN_HISTORY:
        for kind in ("merged", action) if (action, issue.state) == ("closed", "merged") else (action,):
            issue.history.append(IssueEvent(repo.new_id("event"), kind, sender, more))
    await repo.index_pulls()
    events.about_issue(repo, issue, action, sender, **more)


async def close(repo: Hosted, issue: Issue, sender: str) -> None:
    _require_open(issue)
    issue.state, issue.closed = "closed", now()
    await announce(repo, issue, "closed", sender)


async def reopen(repo: Hosted, issue: Issue, sender: str) -> None:
    if issue.state != "closed":
        raise ValueError(f"#{issue.number} is {issue.state}")
    if isinstance(issue, Pull):
        if issue.head not in (issue.fork or repo).heads or issue.base not in repo.heads:
            raise ValueError(f"A branch of #{issue.number} has been deleted")
        issue.head_sha, issue.base_sha = (issue.fork or repo).heads[issue.head], repo.heads[issue.base]
    issue.state, issue.closed = "open", None
    await announce(repo, issue, "reopened", sender)


async def merge(repo: Hosted, pull: Pull) -> None:
    _require_open(pull)
    await repo.index_pulls()
    if repo.signatures_required and not repo.signed.issuperset(pull.commits):
        raise ValueError("Commits must have verified signatures.")
    message = f"Merge pull request #{pull.number} from {(pull.fork or repo).owner}/{pull.head}"
    await git.merge(repo.path, pull.base, pull.head_sha, message)
    pull.merge_sha = (await repo.branches())[pull.base]
    repo.signed.add(pull.merge_sha)
    pull.state, pull.closed = "merged", now()
    await announce(repo, pull, "closed", PERSON)
    await pushed(repo, PERSON)
    if pull.base == repo.default_branch:
        named = {int(n) for name, n in _CLOSES.findall(pull.body) if name.lower() in ("", repo.name.lower())}
        for issue in repo.issues:
            if issue.number in named and issue.state == "open":
                await close(repo, issue, PERSON)


async def pushed(repo: Hosted, sender: str) -> None:
    """Open pull requests follow their branch, and close when it is deleted. A move of the base goes unannounced."""
    async with repo.pushing:
        before, repo.heads = repo.heads, await repo.branches()
        for branch in before | repo.heads:
            if before.get(branch) != repo.heads.get(branch):
                await events.about_push(repo, branch, before, repo.heads.get(branch, NO_COMMIT), sender)
        for target in (repo, *repo.upstreams):
            for pull in target.pulls:
                if pull.state == "open":
                    await _follow(target, pull, sender)
    repo.server.changed()


async def _follow(repo: Hosted, pull: Pull, sender: str) -> None:
    before, after = pull.head_sha, (pull.fork or repo).heads.get(pull.head)
    if not after or pull.base not in repo.heads:
        await close(repo, pull, sender)
    elif after != before:
        pull.head_sha, pull.base_sha = after, repo.heads[pull.base]
        await announce(repo, pull, "synchronize", sender, before=before, after=after)


def _require_open(issue: Issue) -> None:
    if issue.state != "open":
        raise ValueError(f"#{issue.number} is {issue.state}")
