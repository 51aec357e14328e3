"""Commits, branches and changed files."""

import re

from integrations.standins.github import diffs
from integrations.standins.github.git import EMPTY_TREE
from integrations.standins.github.hosted import Hosted
from integrations.standins.github.payloads.basics import Json, api_url, timestamp, user
from integrations.standins.github.records import Commit


def commit(repo: Hosted, given: Commit) -> Json:
    api, login = api_url(repo), _login(repo, given)
    identity = {"name": given.name, "email": given.email, "date": timestamp(given.date)}
    verification = {"verified": given.signed, "reason": "valid" if given.signed else "unsigned"}
    return {
        **_reference(repo, given.sha),
        **dict.fromkeys(["author", "committer"], user(repo.server.url, login) if login else None),
        "node_id": f"C_{given.sha}",
        "comments_url": f"{api}/commits/{given.sha}/comments",
        "parents": [_reference(repo, parent) for parent in given.parents],
        "commit": {
            "url": f"{api}/git/commits/{given.sha}",
            "author": identity,
            "committer": identity,
            "message": given.message,
            "comment_count": 0,
            "tree": {"sha": given.tree, "url": f"{api}/git/trees/{given.tree}"},
            "verification": verification | dict.fromkeys(["payload", "signature", "verified_at"]),
        },
    }


def brief(given: Commit) -> Json:
    return {
        **{role: {"name": given.name, "email": given.email} for role in ("author", "committer")},
        "id": given.sha,
        "tree_id": given.tree,
        "message": given.message,
        "timestamp": timestamp(given.date),
    }


async def files_of(repo: Hosted, given: Commit) -> list[diffs.FileDiff]:
    return await diffs.between(repo.path, given.parents[0] if given.parents else EMPTY_TREE, given.sha)


async def pushed(repo: Hosted, given: Commit) -> Json:
    files, login = await files_of(repo, given), _login(repo, given)
    identity = {"name": given.name, "email": given.email, **({"username": login} if login else {})}
    return {
        **brief(given),
        **dict.fromkeys(["author", "committer"], identity),
        "distinct": True,
        "url": f"{repo.url}/commit/{given.sha}",
        "added": [file.path for file in files if file.status in ("added", "renamed")],
        "removed": [file.former_path for file in files if file.status in ("removed", "renamed")],
        "modified": [file.path for file in files if file.status in ("modified", "changed")],
    }


def branch(repo: Hosted, name: str, head: Commit) -> Json:
    url = f"{api_url(repo)}/branches/{name}"
    return {
        "name": name,
        "commit": commit(repo, head),
        "protected": False,
        "protection": {"enabled": False},
        "protection_url": f"{url}/protection",
        "_links": {"self": url, "html": f"{repo.url}/tree/{name}"},
    }


def changed_file(repo: Hosted, sha: str, file: diffs.FileDiff) -> Json:
    return {
        **({"patch": file.patch} if file.patch else {}),
        **({"previous_filename": file.former_path} if file.status == "renamed" else {}),
        "sha": file.blob,
        "filename": file.path,
        "status": file.status,
        "additions": file.count("+"),
        "deletions": file.count("-"),
        "changes": file.count("+") + file.count("-"),
        "blob_url": f"{repo.url}/blob/{sha}/{file.path}",
        "raw_url": f"{repo.url}/raw/{sha}/{file.path}",
        "contents_url": f"{api_url(repo)}/contents/{file.path}?ref={sha}",
    }


def _reference(repo: Hosted, sha: str) -> Json:
    return {"sha": sha, "url": f"{api_url(repo)}/commits/{sha}", "html_url": f"{repo.url}/commit/{sha}"}


def _login(repo: Hosted, given: Commit) -> str | None:
    """GitHub goes by the email address, not by who pushed, and finds no account for most addresses."""
    found = re.fullmatch(r"(\d+\+)?(.+)@users\.noreply\.github\.com", given.email)
    return found[2] if found and (found[1] or repo.permission(found[2])) else None
