"""The stand-in's state as GitHub's JSON, with every field that GitHub always sends."""

import json
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from integrations.standins.github.access import APP_ID, APP_SLUG
from integrations.standins.github.repo import PERSON, Pull, Repo, Review

Json = dict[str, Any]

API_PATH = "/api/v3"

_USER_LINKS = "events followers following gists organizations received_events repos starred subscriptions"
_REPO_LINKS = """
    archive assignees blobs branches collaborators comments commits compare contents contributors
    deployments downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events
    issues keys labels languages merges milestones notifications pulls releases stargazers statuses
    subscribers subscription tags teams trees
"""
_REPO_COUNTS = """
    forks forks_count network_count open_issues open_issues_count size stargazers_count
    subscribers_count watchers watchers_count
"""
_REPO_FLAGS = """
    archived disabled fork has_discussions has_downloads has_issues has_pages has_projects has_wiki
"""


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def account_id(login: str) -> int:
    """Also the id of the App's installation on that account."""
    return zlib.crc32(login.lower().encode())


def error(status: int, message: str, *errors: Json) -> str:
    body = {"message": message, "documentation_url": "https://docs.github.com/rest", "status": str(status)}
    return json.dumps({**body, "errors": errors} if errors else body)


def refusal(kind: type[web.HTTPClientError], message: str, *errors: Json) -> web.HTTPClientError:
    return kind(text=error(kind.status_code, message, *errors), content_type="application/json")


def _links(url: str, names: str) -> Json:
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def _api_url(repo: Repo) -> str:
    return f"{repo.server.url}{API_PATH}/repos/{repo.name}"


def _user(site: str, login: str, kind: str = "User") -> Json:
    url = f"{site}{API_PATH}/users/{login}"
    return {
        **_links(url, _USER_LINKS),
        "id": account_id(login),
        "node_id": f"U_{account_id(login)}",
        "login": login,
        "type": "Bot" if login.endswith("[bot]") else kind,
        "url": url,
        "html_url": f"{site}/{login}",
        "avatar_url": f"{site}/{login}.png",
        "gravatar_id": "",
        "site_admin": False,
    }


def _owner(repo: Repo) -> Json:
    return _user(repo.server.url, repo.owner, "Organization")


def repository(repo: Repo) -> Json:
    return {
        **_links(_api_url(repo), _REPO_LINKS),
        **dict.fromkeys(_REPO_COUNTS.split(), 0),
        **dict.fromkeys(_REPO_FLAGS.split(), False),
        **dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"]),
        **dict.fromkeys(["created_at", "updated_at", "pushed_at"], timestamp(repo.created)),
        "id": repo.id,
        "node_id": f"R_{repo.id}",
        "name": repo.name.partition("/")[2],
        "full_name": repo.name,
        "owner": _owner(repo),
        "private": repo.private,
        "visibility": "private" if repo.private else "public",
        "default_branch": repo.default_branch,
        "url": _api_url(repo),
        "html_url": repo.url,
        "svn_url": repo.url,
        "clone_url": repo.clone_url,
        "git_url": repo.clone_url.replace("http", "git", 1),
        "ssh_url": f"git@127.0.0.1:{repo.name}.git",
    }


def installation(repo: Repo, permissions: Mapping[str, str]) -> Json:
    site, number = repo.server.url, account_id(repo.owner)
    dates = dict.fromkeys(["created_at", "updated_at"], timestamp(repo.created))
    return {
        **dict.fromkeys(["single_file_name", "suspended_at", "suspended_by"]),
        **dates,
        "id": number,
        "app_id": APP_ID,
        "app_slug": APP_SLUG,
        # The API description requires an enterprise's fields as well as a user's.
        "account": {**_owner(repo), **dates, "name": repo.owner, "slug": repo.owner},
        "target_id": number,
        "target_type": "Organization",
        "repository_selection": "selected",
        "permissions": dict(permissions),
        "events": [],
        "access_tokens_url": f"{site}{API_PATH}/app/installations/{number}/access_tokens",
        "repositories_url": f"{site}{API_PATH}/installation/repositories",
        "html_url": f"{site}/organizations/{repo.owner}/settings/installations/{number}",
    }


def _branch(repo: Repo, name: str, sha: str) -> Json:
    label = f"{repo.owner}:{name}"
    return {"label": label, "ref": name, "sha": sha, "repo": repository(repo), "user": _owner(repo)}


def listed_pull(repo: Repo, pull: Pull) -> Json:
    """The short form, which has no `merged`."""
    api, moment = _api_url(repo), timestamp(repo.created)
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
    return {
        **{f"{name}_url": link for name, link in links.items()},
        **dict.fromkeys(["assignee", "auto_merge", "merge_commit_sha", "milestone"]),
        "_links": {name: {"href": link} for name, link in {**links, "self": url}.items()},
        "id": repo.id * 100_000 + pull.number,
        "node_id": f"PR_{repo.id}_{pull.number}",
        "number": pull.number,
        "url": url,
        "diff_url": f"{pull.url}.diff",
        "patch_url": f"{pull.url}.patch",
        "title": pull.title,
        "body": pull.body or None,
        "state": "open" if pull.state == "open" else "closed",
        "draft": pull.draft,
        "locked": False,
        "labels": [],
        "user": _user(repo.server.url, pull.author),
        "author_association": "NONE",
        "head": _branch(pull.fork or repo, pull.head, pull.head_sha),
        "base": _branch(repo, pull.base, repo.heads.get(pull.base, "0" * 40)),
        "created_at": moment,
        "updated_at": moment,
        "closed_at": None if pull.state == "open" else moment,
        "merged_at": moment if pull.state == "merged" else None,
    }


def full_pull(repo: Repo, pull: Pull) -> Json:
    counts = ["additions", "changed_files", "comments", "commits", "deletions", "review_comments"]
    return {
        **listed_pull(repo, pull),
        **dict.fromkeys(counts, 0),
        "maintainer_can_modify": False,
        "mergeable": None,
        "mergeable_state": "unknown",
        "merged": pull.state == "merged",
        "merged_by": _user(repo.server.url, PERSON) if pull.state == "merged" else None,
    }


def review(repo: Repo, pull: Pull, position: int, given: Review) -> Json:
    number = pull.number * 100_000 + position
    page, url = f"{pull.url}#pullrequestreview-{number}", f"{_api_url(repo)}/pulls/{pull.number}"
    return {
        **({} if given.state == "PENDING" else {"submitted_at": timestamp(repo.created)}),
        "id": number,
        "node_id": f"PRR_{repo.id}_{number}",
        "user": _user(repo.server.url, given.author),
        "author_association": "NONE",
        "body": "",
        "state": given.state,
        "commit_id": given.commit,
        "html_url": page,
        "pull_request_url": url,
        "_links": {"html": {"href": page}, "pull_request": {"href": url}},
    }
