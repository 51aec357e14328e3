"""What CI has to say: check runs, statuses, and the runs, jobs and logs of Actions."""

import secrets
import time
from functools import partial

from aiohttp import web

from integrations.standins.github.access import ANONYMOUS
from integrations.standins.github.hosted import Hosted
from integrations.standins.github.payloads import basics, checks
from integrations.standins.github.records import Check
from integrations.standins.github.rest.admission import admit, denial, named_commit
from integrations.standins.github.rest.wire import first, not_found, page

LOG_PATH = "/_storage/job-logs.txt"
LOG_LINKS: web.AppKey[dict[str, tuple[Check, float]]] = web.AppKey("log_links")

_LINK_SECONDS = 60

routes = web.RouteTableDef()


@routes.get("/commits/{ref:.+}/check-runs")
async def _list_check_runs(request: web.Request) -> web.Response:
    repo, commit = await named_commit(request, "checks")
    found = [check for check in _attempts(request, repo) if check.sha == commit.sha and check.kind != "status"]
    found = [check for check in found if request.query.get("check_name", check.name) == check.name]
    found = [check for check in found if _has_status(request, check)]
    return page(request, found, partial(checks.check_run, repo), "check_runs")


@routes.get(r"/check-runs/{check:\d+}")
async def _get_check_run(request: web.Request) -> web.Response:
    repo, _ = await admit(request, "checks")
    return web.json_response(checks.check_run(repo, _named_check(request, repo, "actions", "check")))


@routes.get(r"/check-runs/{check:\d+}/annotations")
async def _list_annotations(request: web.Request) -> web.Response:
    repo, _ = await admit(request, "checks")
    _named_check(request, repo, "actions", "check")
    return web.json_response([])


@routes.get("/commits/{ref:.+}/status")
async def _get_combined_status(request: web.Request) -> web.Response:
    """Check runs do not count, and no status at all is `pending`."""
    repo, commit = await named_commit(request, "statuses")
    found = [check for check in repo.latest_checks() if (check.sha, check.kind) == (commit.sha, "status")]
    states = {check.conclusion or "pending" for check in found}
    state = "failure" if states - {"success", "pending"} else "success" if states == {"success"} else "pending"
    url = f"{basics.api_url(repo)}/commits/{commit.sha}"
    about = {"sha": commit.sha, "repository": basics.repository(repo), "commit_url": url, "url": f"{url}/status"}
    return page(request, found, partial(checks.status, repo), "statuses", state=state, **about)


@routes.get("/actions/runs")
async def _list_runs(request: web.Request) -> web.Response:
    repo, _ = await admit(request, "actions")
    found = [check for check in repo.latest_checks()[::-1] if check.kind == "actions" and _has_status(request, check)]
    commits = {sha: (await repo.log("-1", sha))[0] for sha in {check.sha for check in found}}
    runs = [checks.workflow_run(repo, check, commits[check.sha]) for check in found]
    filters = {"head_sha": "head_sha", "branch": "head_branch", "event": "event", "check_suite_id": "check_suite_id"}
    for parameter, field in filters.items():
        if wanted := request.query.get(parameter):
            runs = [run for run in runs if str(run[field]) == wanted]
    return page(request, runs, dict, "workflow_runs")


@routes.get(r"/actions/runs/{run:\d+}")
async def _get_run(request: web.Request) -> web.Response:
    repo, run, _ = await _jobs_of_run(request)
    return web.json_response(checks.workflow_run(repo, run, (await repo.log("-1", run.sha))[0]))


@routes.get(r"/actions/runs/{run:\d+}/jobs")
async def _list_jobs(request: web.Request) -> web.Response:
    repo, _, jobs = await _jobs_of_run(request)
    return page(request, jobs, partial(checks.job, repo), "jobs")


@routes.get(r"/actions/jobs/{check:\d+}")
async def _get_job(request: web.Request) -> web.Response:
    repo, _ = await admit(request, "actions")
    return web.json_response(checks.job(repo, _named_check(request, repo, "actions")))


@routes.get(r"/actions/jobs/{check:\d+}/logs")
async def _link_to_log(request: web.Request) -> web.Response:
    repo, grant = await admit(request, "actions")
    if grant is ANONYMOUS:
        raise denial(grant)
    job = _named_check(request, repo, "actions")
    if not job.conclusion:
        raise not_found()
    signature = secrets.token_urlsafe()
    request.app[LOG_LINKS][signature] = job, time.time() + _LINK_SECONDS
    return web.Response(status=302, headers={"Location": f"{repo.server.url}{LOG_PATH}?sig={signature}"})


async def download_log(request: web.Request) -> web.Response:
    """GitHub keeps logs with a storage service, which must never see the token."""
    if "Authorization" in request.headers:
        raise web.HTTPUnauthorized(text="<Error><Code>InvalidAuthenticationInfo</Code></Error>")
    job, expires = request.app[LOG_LINKS].get(request.query.get("sig", ""), (None, 0))
    if not job or expires < time.time():
        raise web.HTTPForbidden(text="<Error><Code>AuthenticationFailed</Code></Error>")
    return web.Response(body=checks.job_log(job).encode(), content_type="text/plain")


async def _jobs_of_run(request: web.Request) -> tuple[Hosted, Check, list[Check]]:
    repo, _ = await admit(request, "actions")
    wanted = "actions", int(request.match_info["run"])
    run = first(check for check in repo.latest_checks() if (check.kind, check.run_id) == wanted)
    return repo, run, [check for check in _attempts(request, repo) if (check.kind, check.run_id) == wanted]


def _attempts(request: web.Request, repo: Hosted) -> list[Check]:
    found = repo.checks if request.query.get("filter") == "all" else repo.latest_checks()
    return sorted((check for check in found if check.has_job), key=lambda check: -check.id)


def _has_status(request: web.Request, check: Check) -> bool:
    return request.query.get("status") in (None, check.conclusion, "completed" if check.conclusion else "in_progress")


def _named_check(request: web.Request, repo: Hosted, *kinds: str) -> Check:
    return first(check for check in repo.checks if check.id == int(request.match_info["check"]) and check.kind in kinds)
