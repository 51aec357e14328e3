"""Check runs, commit statuses, and the runs and jobs of Actions."""

from integrations.standins.github.hosted import Hosted
from integrations.standins.github.payloads import commits
from integrations.standins.github.payloads.basics import Json, api_url, app, links, repository, timestamp
from integrations.standins.github.records import Check, Commit, Pull, account_id

_LONGEST_DESCRIPTION = 140


def app_slug(check: Check) -> str:
    return "github-actions" if check.kind == "actions" else "external-ci"


def status(repo: Hosted, check: Check) -> Json:
    return {
        **_dates(check),
        "id": check.id,
        "node_id": f"SC_{check.id}",
        "url": f"{api_url(repo)}/statuses/{check.sha}",
        "context": check.name,
        "state": check.conclusion or "pending",
        "description": check.log[:_LONGEST_DESCRIPTION] or None,
        "target_url": _page(repo, check),
        "avatar_url": None,
    }


def check_run(repo: Hosted, check: Check) -> Json:
    """Actions leaves the output empty: what went wrong is only in the job's log."""
    url = f"{api_url(repo)}/check-runs/{check.id}"
    output: Json = dict.fromkeys(["title", "summary", "text"])
    if check.kind == "check":
        output = {"title": check.name, "summary": check.conclusion or "in progress", "text": check.log or None}
    return {
        **_progress(check),
        **_span(check),
        "id": check.id,
        "node_id": f"CR_{check.id}",
        "external_id": "",
        "name": check.name,
        "url": url,
        "html_url": _page(repo, check),
        "details_url": _page(repo, check),
        "output": output | {"annotations_count": 0, "annotations_url": f"{url}/annotations"},
        "check_suite": {"id": _suite_id(check)},
        "app": _app(repo, check),
        "pull_requests": _pulls(repo, check),
    }


def suite(repo: Hosted, check: Check, commit: Commit) -> Json:
    url = f"{api_url(repo)}/check-suites/{_suite_id(check)}"
    return {
        **_progress(check),
        **_dates(check),
        "id": _suite_id(check),
        "node_id": f"CS_{_suite_id(check)}",
        "url": url,
        "check_runs_url": f"{url}/check-runs",
        "latest_check_runs_count": 1,
        "head_branch": None if _from_fork(repo, check) else check.branch,
        "head_commit": commits.brief(commit),
        "before": commit.parents[0] if commit.parents else None,
        "after": check.sha,
        "app": _app(repo, check),
        "pull_requests": _pulls(repo, check),
    }


def workflow(repo: Hosted, check: Check) -> Json:
    """Each job has a workflow of its own, under the same name."""
    number, path = account_id(check.name), f".github/workflows/{check.name}.yml"
    return {
        **dict.fromkeys(["created_at", "updated_at"], timestamp(repo.created)),
        "id": number,
        "node_id": f"W_{number}",
        "name": check.name,
        "path": path,
        "state": "active",
        "url": f"{api_url(repo)}/actions/workflows/{number}",
        "html_url": f"{repo.url}/blob/{repo.default_branch}/{path}",
        "badge_url": f"{repo.url}/workflows/{number}/badge.svg",
    }


def workflow_run(repo: Hosted, check: Check, commit: Commit) -> Json:
    url, flow = f"{api_url(repo)}/actions/runs/{check.run_id}", workflow(repo, check)
    fork = _from_fork(repo, check)
    runs = [each.run_id for each in repo.latest_checks() if (each.kind, each.name) == (check.kind, check.name)]
    return {
        **_progress(check),
        **_dates(check),
        **links(url, "artifacts cancel jobs logs rerun"),
        "id": check.run_id,
        "node_id": f"WFR_{check.run_id}",
        "name": check.name,
        "display_title": commit.message.partition("\n")[0],
        "event": "pull_request" if any(check.sha in pull.commits for pull in repo.pulls) else "push",
        "run_number": runs.index(check.run_id) + 1,
        "run_attempt": check.attempt,
        "previous_attempt_url": f"{url}/attempts/{check.attempt - 1}" if check.attempt > 1 else None,
        "run_started_at": timestamp(check.created),
        "url": url,
        "html_url": f"{repo.url}/actions/runs/{check.run_id}",
        "path": flow["path"],
        "workflow_id": flow["id"],
        "workflow_url": flow["url"],
        "check_suite_id": _suite_id(check),
        "check_suite_node_id": f"CS_{_suite_id(check)}",
        "check_suite_url": f"{api_url(repo)}/check-suites/{_suite_id(check)}",
        "head_branch": check.branch,
        "head_commit": commits.brief(commit),
        "repository": repository(repo),
        "head_repository": repository(fork or repo),
        "pull_requests": _pulls(repo, check),
    }


def job(repo: Hosted, check: Check) -> Json:
    api, progress = api_url(repo), _progress(check)
    step = {"number": 1, "name": f"Run {check.name}", "status": progress["status"], "conclusion": check.conclusion}
    return {
        **progress,
        **_span(check),
        **dict.fromkeys(["runner_id", "runner_name", "runner_group_id", "runner_group_name"]),
        "id": check.id,
        "node_id": f"CR_{check.id}",
        "name": check.name,
        "workflow_name": check.name,
        "run_id": check.run_id,
        "run_attempt": check.attempt,
        "head_branch": check.branch,
        "created_at": timestamp(check.created),
        "labels": ["ubuntu-latest"],
        "steps": [step | _span(check)],
        "url": f"{api}/actions/jobs/{check.id}",
        "html_url": _page(repo, check),
        "run_url": f"{api}/actions/runs/{check.run_id}",
        "check_run_url": f"{api}/check-runs/{check.id}",
    }


def job_log(check: Check) -> str:
    """With the byte order mark that GitHub's logs start with."""
    moment = check.updated.strftime("%Y-%m-%dT%H:%M:%S")
    return "\ufeff" + "".join(f"{moment}.{row:07}Z {line}\n" for row, line in enumerate(check.log.splitlines()))


def _suite_id(check: Check) -> int:
    return check.run_id * 2


def _app(repo: Hosted, check: Check) -> Json:
    return app(repo.server.url, 15368 if check.kind == "actions" else 1001, app_slug(check), {"checks": "write"})


def _page(repo: Hosted, check: Check) -> str:
    if check.kind == "actions":
        return f"{repo.url}/actions/runs/{check.run_id}/job/{check.id}"
    return f"{repo.url}/runs/{check.id}"


def _progress(check: Check) -> Json:
    state = "completed" if check.conclusion else "in_progress"
    return {"head_sha": check.sha, "status": state, "conclusion": check.conclusion}


def _dates(check: Check) -> Json:
    return {"created_at": timestamp(check.created), "updated_at": timestamp(check.updated)}


def _span(check: Check) -> Json:
    completed = timestamp(check.updated) if check.conclusion else None
    return {"started_at": timestamp(check.created), "completed_at": completed}


def _from_fork(repo: Hosted, check: Check) -> Hosted | None:
    return next((pull.fork for pull in repo.pulls if check.sha in pull.commits), None)


def _pulls(repo: Hosted, check: Check) -> list[Json]:
    """The branch's open pull requests as they are now, whichever commit was checked. Never one from a fork."""
    pulls = [pull for pull in repo.pulls if (pull.state, pull.head, pull.fork) == ("open", check.branch, None)]
    return [_short_pull(repo, pull) for pull in pulls]


def _short_pull(repo: Hosted, pull: Pull) -> Json:
    home = {"id": repo.id, "url": api_url(repo), "name": repo.name.partition("/")[2]}
    return {
        "id": repo.id * 200_000 + pull.number,
        "number": pull.number,
        "url": f"{api_url(repo)}/pulls/{pull.number}",
        "head": {"ref": pull.head, "sha": pull.head_sha, "repo": home},
        "base": {"ref": pull.base, "sha": pull.base_sha, "repo": home},
    }
