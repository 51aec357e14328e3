"""Issues and pull requests."""

from integrations.standins.github.hosted import PERSON, Hosted
from integrations.standins.github.payloads.basics import API_PATH, Json, api_url, owner, repository, timestamp, user
from integrations.standins.github.payloads.comments import post
from integrations.standins.github.records import Issue, IssueEvent, Pull, account_id


def issue(repo: Hosted, given: Issue) -> Json:
    """A pull request is an issue too, under another id."""
    url = f"{api_url(repo)}/issues/{given.number}"
    shown = {
        **_common(repo, given, url),
        "id": repo.id * 200_000 + 100_000 + given.number,
        "node_id": f"I_{repo.id}_{given.number}",
        "repository_url": api_url(repo),
        "labels_url": f"{url}/labels{{/name}}",
        "comments_url": f"{url}/comments",
        "events_url": f"{url}/events",
        "comments": len(given.comments),
        "draft": False,
    }
    if isinstance(given, Pull):
        pull = listed_pull(repo, given)
        links = {name: pull[name] for name in ("url", "html_url", "diff_url", "patch_url", "merged_at")}
        shown |= {"draft": given.draft, "pull_request": links}
    return shown


def event(repo: Hosted, given: IssueEvent) -> Json:
    actor = user(repo.server.url, given.actor)
    role = {"assigned": "assigner", "review_requested": "review_requester"}.get(given.kind, "actor")
    return {
        **given.details,
        **dict.fromkeys(["actor", role], actor),
        **dict.fromkeys(["commit_id", "commit_url", "performed_via_github_app"]),
        "id": given.id,
        "node_id": f"IE_{given.id}",
        "url": f"{api_url(repo)}/issues/events/{given.id}",
        "event": given.kind,
        "created_at": timestamp(given.created),
    }


def listed_pull(repo: Hosted, pull: Pull) -> Json:
    """The short form, which has no `merged`."""
    api = api_url(repo)
    url = f"{api}/pulls/{pull.number}"
    links = {
        "issue": f"{api}/issues/{pull.number}",
        "comments": f"{api}/issues/{pull.number}/comments",
        "commits": f"{url}/commits",
        "review_comments": f"{url}/comments",
        "review_comment": f"{api}/pulls/comments{{/number}}",
        "statuses": f"{api}/statuses/{pull.head_sha}",
        "html": pull.url,
    }
    common = _common(repo, pull, url)
    del common["reactions"]
    return {
        **common,
        **{f"{name}_url": link for name, link in links.items()},
        "_links": {name: {"href": link} for name, link in {**links, "self": url}.items()},
        "id": repo.id * 200_000 + pull.number,
        "node_id": f"PR_{repo.id}_{pull.number}",
        "diff_url": f"{pull.url}.diff",
        "patch_url": f"{pull.url}.patch",
        "draft": pull.draft,
        "head": _branch(pull.fork or repo, pull.head, pull.head_sha),
        "base": _branch(repo, pull.base, pull.base_sha),
        "requested_reviewers": [user(repo.server.url, name) for name in pull.requested_reviewers if "/" not in name],
        "requested_teams": [team(repo, name) for name in pull.requested_reviewers if "/" in name],
        "auto_merge": None,
        "merge_commit_sha": pull.merge_sha,
        "merged_at": common["closed_at"] if pull.state == "merged" else None,
    }


def full_pull(repo: Hosted, pull: Pull, mergeable: bool | None = None) -> Json:
    return {
        **listed_pull(repo, pull),
        "additions": sum(file.count("+") for file in pull.files),
        "deletions": sum(file.count("-") for file in pull.files),
        "changed_files": len(pull.files),
        "commits": len(pull.commits),
        "comments": len(pull.comments),
        "review_comments": len(pull.line_comments),
        "maintainer_can_modify": False,
        "mergeable": mergeable,
        "rebaseable": mergeable,
        "mergeable_state": _mergeable_state(repo, pull, mergeable),
        "merged": pull.state == "merged",
        "merged_by": user(repo.server.url, PERSON) if pull.state == "merged" else None,
    }


def team(repo: Hosted, name: str) -> Json:
    slug = name.partition("/")[2]
    url = f"{repo.server.url}{API_PATH}/orgs/{repo.owner}/teams/{slug}"
    return {
        "id": account_id(name),
        "node_id": f"T_{account_id(name)}",
        "name": slug,
        "slug": slug,
        "type": "organization",
        "description": None,
        "parent": None,
        "permission": "pull",
        "url": url,
        "html_url": f"{repo.server.url}/orgs/{repo.owner}/teams/{slug}",
        "members_url": f"{url}/members{{/member}}",
        "repositories_url": f"{url}/repos",
    }


def _mergeable_state(repo: Hosted, pull: Pull, mergeable: bool | None) -> str:
    if not mergeable:
        return "unknown" if mergeable is None else "dirty"
    if repo.signatures_required and not repo.signed.issuperset(pull.commits):
        return "blocked"
    conclusions = {check.conclusion for check in repo.latest_checks() if check.sha == pull.head_sha}
    return "clean" if conclusions <= {"success", "neutral", "skipped"} else "unstable"


def _common(repo: Hosted, given: Issue, url: str) -> Json:
    assignees = [user(repo.server.url, login) for login in given.assignees]
    return {
        **post(repo, given, url),
        "number": given.number,
        "html_url": given.url,
        "title": given.title,
        "state": "open" if given.state == "open" else "closed",
        "closed_at": timestamp(given.closed) if given.closed else None,
        "assignee": assignees[0] if assignees else None,
        "assignees": assignees,
        "labels": [],
        "milestone": None,
        "locked": False,
        "active_lock_reason": None,
    }


def _branch(repo: Hosted, name: str, sha: str) -> Json:
    return {"label": f"{repo.owner}:{name}", "ref": name, "sha": sha, "repo": repository(repo), "user": owner(repo)}
