"""Comments of both kinds, reviews and reactions."""

from collections import Counter

from integrations.standins.github.access import APP_ID, APP_LOGIN, APP_SLUG
from integrations.standins.github.hosted import Hosted
from integrations.standins.github.payloads.basics import Json, api_url, app, timestamp, user
from integrations.standins.github.records import Comment, Post, Reaction, Review

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")


def authorship(repo: Hosted, login: str) -> Json:
    """The association misleads, as on GitHub: a private member who may write shows as a mere contributor."""
    association = {None: "NONE", "read": "COLLABORATOR"}.get(repo.permission(login), "CONTRIBUTOR")
    return {"user": user(repo.server.url, login), "author_association": association}


def post(repo: Hosted, written: Post, url: str) -> Json:
    counts = Counter(reaction.content for reaction in written.reacted)
    rollup = {"url": f"{url}/reactions", "total_count": counts.total(), **{name: counts[name] for name in REACTIONS}}
    return {
        **authorship(repo, written.author),
        "url": url,
        "body": written.body or None,
        "created_at": timestamp(written.created),
        "updated_at": timestamp(written.updated),
        "reactions": rollup,
    }


def comment(repo: Hosted, given: Comment) -> Json:
    if given.review:
        return _line_comment(repo, given, given.review)
    return {
        **post(repo, given, f"{api_url(repo)}/issues/comments/{given.id}"),
        "id": given.id,
        "node_id": f"IC_{given.id}",
        "body": given.body,
        "html_url": f"{given.issue.url}#issuecomment-{given.id}",
        "issue_url": f"{api_url(repo)}/issues/{given.issue.number}",
        "performed_via_github_app": app(repo.server.url, APP_ID, APP_SLUG, {}) if given.author == APP_LOGIN else None,
    }


def comment_of_review(repo: Hosted, given: Comment) -> Json:
    """Listed under its review, a comment has the older form, with a position and no line."""
    newer = ("line", "original_line", "side", "start_line", "original_start_line", "start_side", "subject_type")
    return {name: value for name, value in comment(repo, given).items() if name not in newer}


def _line_comment(repo: Hosted, given: Comment, review: Review) -> Json:
    assert given.anchor
    url, page = f"{api_url(repo)}/pulls/comments/{given.id}", f"{given.issue.url}#discussion_r{given.id}"
    pull_url = f"{api_url(repo)}/pulls/{given.issue.number}"
    return {
        **post(repo, given, url),
        **({"in_reply_to_id": given.parent.id} if given.parent else {}),
        **dict.fromkeys(["start_line", "original_start_line", "start_side"]),
        "id": given.id,
        "node_id": f"PRRC_{given.id}",
        "body": given.body,
        "pull_request_review_id": review.id,
        "path": given.path,
        "diff_hunk": given.anchor.hunk,
        "subject_type": "line",
        "side": given.anchor.side,
        "line": given.current_line,
        "original_line": given.line,
        "position": given.anchor.position if given.current_line else None,
        "original_position": given.anchor.position,
        "commit_id": review.pull.head_sha if given.current_line else given.anchor.commit,
        "original_commit_id": given.anchor.commit,
        "html_url": page,
        "pull_request_url": pull_url,
        "_links": {"self": {"href": url}, "html": {"href": page}, "pull_request": {"href": pull_url}},
    }


def review(repo: Hosted, given: Review) -> Json:
    page, url = f"{given.pull.url}#pullrequestreview-{given.id}", f"{api_url(repo)}/pulls/{given.pull.number}"
    return {
        **({} if given.state == "PENDING" else {"submitted_at": timestamp(given.created)}),
        **authorship(repo, given.author),
        "id": given.id,
        "node_id": f"PRR_{given.id}",
        "body": given.body,
        "state": given.state,
        "commit_id": given.commit,
        "html_url": page,
        "pull_request_url": url,
        "_links": {"html": {"href": page}, "pull_request": {"href": url}},
    }


def reaction(repo: Hosted, given: Reaction) -> Json:
    return {
        "id": given.id,
        "node_id": f"REA_{given.id}",
        "user": user(repo.server.url, given.author),
        "content": given.content,
        "created_at": timestamp(given.created),
    }
