"""The useful end of an Actions job's log."""

import re
import time

import requests

from engine.domain.errors import Unavailable
from integrations.github.client import Client, Need
from integrations.github.results import READ_ACTIONS

LONGEST_EVIDENCE = 15_000

_TAIL_BYTES = 2**20
_MOST_BYTES = 32 * 2**20
_MOST_SECONDS = 20
_NOISE = re.compile(
    r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f]|##\[(?:end)?group\]", re.MULTILINE
)


async def job_log(client: Client, repo: str, job_id: int) -> str:
    answer = await client.send(repo, "GET", f"/actions/jobs/{job_id}/logs")
    if answer.status == 302 and (url := answer.headers.get("location")):
        return await client.run(lambda: useful_end(_download_tail(url)))
    return useful_end(client.check(answer, repo, Need("read a job's log in", READ_ACTIONS)).text[-_TAIL_BYTES:])


def useful_end(log: str) -> str:
    # The steps before the first that failed only prepared it.
    step = log.rfind("##[group]Run ", 0, max(log.find("##[error]"), 0))
    log = _NOISE.sub("", log[max(step, 0) :])
    # What follows the last error is the runner tidying up.
    if (error := log.rfind("##[error]")) >= 0:
        log = log[:error] + log[error:].partition("\n")[0]
    if len(log := log.strip()) <= LONGEST_EVIDENCE:
        return log
    note = "[The start of the log is left out.]\n"
    end = log[len(note) - LONGEST_EVIDENCE :]
    return note + end[end.find("\n", 0, 500) + 1 :]


def _download_tail(url: str) -> str:
    """The address is signed and on another host, so no token goes with it."""
    try:
        with _open(url, {}) as whole:
            length = whole.headers.get("content-length", "")
            if not length.isdecimal() or int(length) <= _TAIL_BYTES or "content-encoding" in whole.headers:
                return _tail(whole)
        # The storage behind GitHub does not take a range that counts from the end.
        with _open(url, {"Range": f"bytes={int(length) - _TAIL_BYTES}-"}) as end:
            return _tail(end)
    except requests.RequestException:
        raise Unavailable("The download of the log failed.") from None  # Its message holds the signed address.


def _open(url: str, headers: dict[str, str]) -> requests.Response:
    return requests.get(url, headers={"Accept-Encoding": "identity", **headers}, stream=True, timeout=10)


def _tail(response: requests.Response) -> str:
    response.raise_for_status()
    tail, size, deadline = b"", 0, time.monotonic() + _MOST_SECONDS
    for chunk in response.iter_content(2**16):
        tail, size = (tail + chunk)[-_TAIL_BYTES:], size + len(chunk)
        if size > _MOST_BYTES or time.monotonic() > deadline:
            raise Unavailable("The log is too long to download.")
    return tail.decode(errors="replace")
