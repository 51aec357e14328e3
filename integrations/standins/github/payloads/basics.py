"""Accounts, repositories, Apps and errors."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from integrations.standins.github.access import APP_ID, APP_SLUG
from integrations.standins.github.hosted import Hosted
from integrations.standins.github.records import account_id

Json = dict[str, Any]

API_PATH = "/api/v3"

_LONG_AGO = dict.fromkeys(["created_at", "updated_at"], "2020-01-01T00:00:00Z")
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
    archived disabled has_discussions has_downloads has_issues has_pages has_projects has_wiki
    is_template web_commit_signoff_required
"""


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def error(status: int, message: str, *errors: Json | str) -> str:
    body = {"message": message, "documentation_url": "https://docs.github.com/rest", "status": str(status)}
    return json.dumps({**body, "errors": errors} if errors else body)


def links(url: str, names: str) -> Json:
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def api_url(repo: Hosted) -> str:
    return f"{repo.server.url}{API_PATH}/repos/{repo.name}"


def user(site: str, login: str, kind: str = "User") -> Json:
    url = f"{site}{API_PATH}/users/{login}"
    return {
        **links(url, _USER_LINKS),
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


def owner(repo: Hosted) -> Json:
    return user(repo.server.url, repo.owner, "User" if repo.is_fork else "Organization")


def repository(repo: Hosted) -> Json:
    return {
        **links(api_url(repo), _REPO_LINKS),
        **dict.fromkeys(_REPO_COUNTS.split(), 0),
        **dict.fromkeys(_REPO_FLAGS.split(), False),
        **dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"]),
        **dict.fromkeys(["created_at", "updated_at", "pushed_at"], timestamp(repo.created)),
        "id": repo.id,
        "node_id": f"R_{repo.id}",
        "name": repo.name.partition("/")[2],
        "full_name": repo.name,
        "owner": owner(repo),
        "fork": repo.is_fork,
        "topics": [],
        "custom_properties": {},
        "private": repo.private,
        "visibility": "private" if repo.private else "public",
        "default_branch": repo.default_branch,
        "url": api_url(repo),
        "html_url": repo.url,
        "svn_url": repo.url,
        "clone_url": repo.clone_url,
        "git_url": repo.clone_url.replace("http", "git", 1),
        "ssh_url": f"git@127.0.0.1:{repo.name}.git",
    }


def installation(repo: Hosted, permissions: Mapping[str, str]) -> Json:
    site, number = repo.server.url, account_id(repo.owner)
    dates = dict.fromkeys(["created_at", "updated_at"], timestamp(repo.created))
    return {
        **dict.fromkeys(["single_file_name", "suspended_at", "suspended_by"]),
        **dates,
        "id": number,
        "app_id": APP_ID,
        "app_slug": APP_SLUG,
        # The API description requires an enterprise's fields as well as a user's.
        "account": {**owner(repo), **dates, "name": repo.owner, "slug": repo.owner},
        "target_id": number,
        "target_type": "Organization",
        "repository_selection": "selected",
        "permissions": dict(permissions),
        "events": [],
        "access_tokens_url": f"{site}{API_PATH}/app/installations/{number}/access_tokens",
        "repositories_url": f"{site}{API_PATH}/installation/repositories",
        "html_url": f"{site}/organizations/{repo.owner}/settings/installations/{number}",
    }


def app(site: str, number: int, slug: str, permissions: Mapping[str, str]) -> Json:
    return {
        **_LONG_AGO,
        "id": number,
        "node_id": f"A_{number}",
        "slug": slug,
        "name": slug.title(),
        "description": None,
        "owner": user(site, "app-owner", "Organization"),
        "external_url": site,
        "html_url": f"{site}/apps/{slug}",
        "permissions": dict(permissions),
        "events": [],
    }


def profile(site: str, login: str) -> Json:
    return {
        **user(site, login),
        **_LONG_AGO,
        **dict.fromkeys(["name", "company", "blog", "location", "email", "hireable", "bio"]),
        **dict.fromkeys(["public_repos", "public_gists", "followers", "following"], 0),
    }
