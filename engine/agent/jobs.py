"""Commands that never block the loop: one that is still running after a few seconds becomes a job."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from engine.domain.errors import Refused
from engine.domain.machine import Sandbox
from engine.workspace.commands import Finished, Output, run, script

JOB_AFTER_SECONDS = 5
_MAX_JOBS = 8


@dataclass(frozen=True)
class _Job:
    task: asyncio.Task[Finished]
    output: Output
    is_helper: bool
    shown: int
    """How many characters the model saw when the command became a job."""

    @property
    def new_output(self) -> str:
        return self.output.text[self.shown :].strip("\n") or "(no further output)"


class Jobs:
    def __init__(self, sandbox: Sandbox, seconds: float, finished: asyncio.Event, first_number: int) -> None:
        self._sandbox = sandbox
        self._seconds = seconds
        self._finished = finished
        self._number = first_number
        self._jobs: dict[str, _Job] = {}
        self._tasks: set[asyncio.Task[Finished]] = set()

    @property
    def names(self) -> list[str]:
        return list(self._jobs)

    @property
    def helpers(self) -> int:
        return sum(job.is_helper for job in self._jobs.values())

    async def start(self, command: str, sandbox: Sandbox | None = None) -> str:
        self._check_room()
        output = Output()
        task = self._track(run(sandbox or self._sandbox, script(command), self._seconds, output=output))
        await asyncio.wait([task], timeout=JOB_AFTER_SECONDS)
        text = output.text
        if task.done():
            finished = task.result()
            return (
                text or "(no output)" if finished.status == 0 else f"{text}\n[The command {finished.ending}.]".lstrip()
            )
        return f"{text}\n{self._add(_Job(task, output, False, len(text)))}".lstrip()

    def adopt(self, helper: Callable[[str, Output], Coroutine[Any, Any, Finished]]) -> str:
        """It is given its name, and writes its result as a command would."""
        self._check_room()
        output = Output()
        return self._add(_Job(self._track(helper(f"j{self._number}", output)), output, True, 0))

    def _check_room(self) -> None:
        if len(self._jobs) >= _MAX_JOBS:
            raise Refused(f"{_MAX_JOBS} jobs are running ({', '.join(self._jobs)}). Stop one, or wait for it.")

    def _track(self, work: Coroutine[Any, Any, Finished]) -> asyncio.Task[Finished]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _add(self, job: _Job) -> str:
        name = f"j{self._number}"
        self._number += 1
        self._jobs[name] = job
        job.task.add_done_callback(lambda _: self._finished.set())
        return (
            f"[Still running, now as job {name}. Its result will come as a message. "
            "Go on with other work, or make no tool call to wait for it.]"
        )

    async def stop(self, name: str) -> str:
        if not (job := self._jobs.pop(name, None)):
            raise Refused(f"there is no job {name!r}. Running: {', '.join(self._jobs) or 'none'}.")
        job.task.cancel()
        await asyncio.wait([job.task])
        return f"{job.new_output}\n[Job {name} was stopped, with its children.]"

    def take_results(self) -> list[str]:
        done = {name: job for name, job in self._jobs.items() if job.task.done()}
        for name in done:
            del self._jobs[name]
        return [f"Job {name} {job.task.result().ending}:\n{job.new_output}" for name, job in done.items()]

    async def close(self) -> None:
        tasks = list(self._tasks)
        self._jobs.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
