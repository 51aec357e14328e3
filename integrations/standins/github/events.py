"""The webhook that each change causes."""

from integrations.standins.github.hosted import NO_COMMIT, Hosted
from integrations.standins.github.payloads import basics, checks, comments, commits, issues
from integrations.standins.github.payloads.basics import Json
from integrations.standins.github.records import Check, Comment, Issue, Pull, Review, account_id

_MOST_COMMITS = "--max-count=2048"


def about_issue(repo: Hosted, issue: Issue, action: str, sender: str, **more: object) -> None:
    if isinstance(issue, Pull):
        pull = issues.full_pull(repo, issue)
        _emit(repo, "pull_request", sender, action=action, number=issue.number, pull_request=pull, **more)
    else:
        _emit(repo, "issues", sender, action=action, issue=issues.issue(repo, issue), **more)


def about_comment(repo: Hosted, comment: Comment, action: str, sender: str, **more: object) -> None:
    more |= {"action": action, "comment": comments.comment(repo, comment)}
    if not comment.review:
        _emit(repo, "issue_comment", sender, issue=issues.issue(repo, comment.issue), **more)
    elif comment.review.state != "PENDING":
        pull = issues.listed_pull(repo, comment.review.pull)
        _emit(repo, "pull_request_review_comment", sender, pull_request=pull, **more)


def about_review(repo: Hosted, review: Review) -> None:
    shown = comments.review(repo, review) | {"state": review.state.lower(), "body": review.body or None}
    pull = issues.listed_pull(repo, review.pull)
    _emit(repo, "pull_request_review", review.author, action="submitted", review=shown, pull_request=pull)


async def about_push(repo: Hosted, branch: str, before: dict[str, str], after: str, sender: str) -> None:
    if not repo.server.webhook_url:
        return
    old = before.get(branch, NO_COMMIT)
    created, deleted = old == NO_COMMIT, after == NO_COMMIT
    known = before.values() if created else [old]
    new = [] if deleted else await repo.log(_MOST_COMMITS, after, "--not", *known)
    # In this event alone, two of the repository's dates are numbers.
    dates = dict.fromkeys(["created_at", "pushed_at"], int(repo.created.timestamp()))
    _emit(
        repo,
        "push",
        sender,
        ref=f"refs/heads/{branch}",
        before=old,
        after=after,
        created=created,
        deleted=deleted,
        forced=not (created or deleted) and bool(await repo.git("rev-list", "-1", f"{after}..{old}")),
        base_ref=None,
        compare=f"{repo.url}/compare/{old[:12]}...{after[:12]}",
        commits=[await commits.pushed(repo, commit) for commit in new],
        head_commit=None if deleted else await commits.pushed(repo, (await repo.log("-1", after))[0]),
        pusher={"name": sender, "email": None},
        repository=basics.repository(repo) | dates | {"master_branch": repo.default_branch, "stargazers": 0},
    )


async def about_check(repo: Hosted, check: Check) -> None:
    [commit] = await repo.log("-1", check.sha)
    sender = f"{checks.app_slug(check)}[bot]"
    if check.kind == "status":
        tips = [name for name, sha in repo.heads.items() if sha == check.sha]
        tip = {"sha": check.sha, "url": f"{basics.api_url(repo)}/commits/{check.sha}"}
        branches = [{"name": name, "commit": tip, "protected": False} for name in tips]
        status = checks.status(repo, check) | {"sha": check.sha, "name": repo.name, "branches": branches}
        _emit(repo, "status", sender, commit=commits.commit(repo, commit), **status)
        return
    done, suite = check.conclusion is not None, checks.suite(repo, check, commit)
    run: Json = checks.check_run(repo, check) | {"check_suite": suite}
    _emit(repo, "check_run", sender, action="completed" if done else "created", check_run=run)
    if done:
        _emit(repo, "check_suite", sender, action="completed", check_suite=suite)
    if check.kind == "actions":
        run, workflow = checks.workflow_run(repo, check, commit), checks.workflow(repo, check)
        _emit(repo, "workflow_run", sender, action=run["status"], workflow_run=run, workflow=workflow)


def _emit(repo: Hosted, event: str, sender: str, /, **payload: object) -> None:
    if repo.sends_webhooks:
        common = {
            "repository": basics.repository(repo),
            "organization": {"login": repo.owner, "id": account_id(repo.owner)},
            "sender": basics.user(repo.server.url, sender),
        }
        if repo.app_installed:
            common["installation"] = {"id": account_id(repo.owner), "node_id": f"I_{account_id(repo.owner)}"}
        repo.server.emit(event, common | payload)
