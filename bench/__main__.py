"""`make bench`: the service through the wire, with a model that answers at once. Prints Markdown tables."""

import argparse
import asyncio
import itertools
import os
import platform
import random
import statistics
from contextlib import ExitStack
from functools import cached_property

from bench import measures
from bench.follow_ups import follow_ups
from bench.meter import MeteredGitHub
from bench.polling import MOST_SAMPLES, PULLS, SHORTEST_WINDOW, TOKEN_CHANGES_AN_HOUR, Polling
from bench.recall import Recall, store_a_year
from bench.stopping import stop_to_last_process
from bench.subjects import add_repo, bare_bolt, hushfix
from bench.workspaces import AT_ONCE, Trials, repeated
from integrations.standins.model.script import Script
from tests import podman
from tests.packages import PackageIndex, download
from tests.postgres import running_postgres

TRANSPORTS = ("Socket Mode", "HTTP")
DATABASES = ("SQLite", "PostgreSQL")
MESSAGE_WORDS = {"short": 12, "7,000 words": 7000}
REPOSITORY_FILES = (100, 10_000)
NO_OVERLAYS = "bubblewrap, no overlays"
FEWEST_FOR_P95 = 10


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def milliseconds(times: list[float]) -> tuple[float, float]:
    """The median and the 95th percentile."""
    return statistics.median(times) * 1000, statistics.quantiles(times, n=20, method="inclusive")[-1] * 1000


class Bench:
    def __init__(self, stack: ExitStack, options: argparse.Namespace) -> None:
        self._stack = stack
        self._postgres = stack.enter_context(running_postgres())
        self._seed: int = options.seed
        self._scale: float = options.scale
        self._histories: list[int] = options.triggers or [100_000, 1_000_000]
        self._window: float = options.window
        self._pushes_base: bool = options.base_push

    def _url(self, database: str) -> str | None:
        return self._postgres.new_database() if database == "PostgreSQL" else None

    def _count(self, full: int) -> int:
        return max(3, round(full * self._scale))

    @cached_property
    def _sandboxes(self) -> dict[str, dict[str, str]]:
        sandboxes = {"bubblewrap": {"kind": "bubblewrap"}}
        if not podman.lacking():
            engine = self._stack.enter_context(podman.running_podman())
            sandboxes["Podman"] = {"kind": "docker", "docker_host": engine.host, "image": engine.image}
        return sandboxes

    async def reaction(self) -> None:
        table("Mention to reaction, ms", "Transport", "Message", "App", "Median", "p95", "p95 over bare")
        for transport, size in [(name, "short") for name in TRANSPORTS] + [(TRANSPORTS[0], "7,000 words")]:
            load = self._count(200 if size == "short" else 60), MESSAGE_WORDS[size]
            async with bare_bolt(transport) as slack:
                median, bare = milliseconds(await measures.mention_to_reaction(slack, random.Random(self._seed), *load))
            row(transport, size, "bare Bolt", f"{median:.1f}", f"{bare:.1f}", "")
            for database in DATABASES:
                async with hushfix(self._url(database), transport) as world:
                    await world.start()
                    times = await measures.mention_to_reaction(world.slack, random.Random(self._seed), *load)
                median, p95 = milliseconds(times)
                row(transport, size, f"Hushfix, {database}", f"{median:.1f}", f"{p95:.1f}", f"{p95 - bare:.1f}")

    async def intake(self) -> None:
        table("Events acknowledged a second", "Transport", "Bare Bolt, nothing stored", *DATABASES)
        count = self._count(3000)
        for transport in TRANSPORTS:
            async with bare_bolt(transport) as slack:
                rates = [await measures.events_a_second(slack, random.Random(self._seed), count)]
            for database in DATABASES:
                async with hushfix(self._url(database), transport) as world:
                    await world.start()
                    rates.append(await measures.events_a_second(world.slack, random.Random(self._seed), count))
                    assert await measures.stored_messages(world) == count
            row(transport, *(f"{rate:,.0f}" for rate in rates))

    async def command(self) -> None:
        table("Mention to the first command's output, ms", "Sandbox", "Files", "Database", "First", "Median", "p95")
        cases = [
            *itertools.product(self._sandboxes, REPOSITORY_FILES, DATABASES[:1]),
            ("bubblewrap", 100, DATABASES[1]),
        ]
        for sandbox, size, database in cases:
            script = Script()
            async with hushfix(self._url(database), TRANSPORTS[0], script) as world:
                await add_repo(world, random.Random(self._seed), size)
                world.config["sandbox"] = self._sandboxes[sandbox]
                await world.start()
                first, *times = await measures.mention_to_first_command(world, script, self._count(20))
            row(sandbox, f"{size:,}", database, *(f"{time:,.0f}" for time in (first * 1000, *milliseconds(times))))

    async def workspace(self) -> None:
        table("Workspaces with dependencies, ms", "Sandbox", "Files", "What", "Samples", "Median", "p95")
        sandboxes = self._sandboxes | {NO_OVERLAYS: {"kind": "bubblewrap", "overlay": False}}
        for sandbox, size in [
            ("bubblewrap", min(REPOSITORY_FILES)),
            *((name, max(REPOSITORY_FILES)) for name in sandboxes),
        ]:
            script = Script()
            async with PackageIndex(download("humanize-needs")) as index, hushfix(None, TRANSPORTS[0], script) as world:
                world.config["sandbox"] = sandboxes[sandbox] | {"package_index": f"{index.url}/simple"}
                trials = await Trials.prepare(world, script, random.Random(self._seed), size)
                cases = {
                    "start to warm": (trials.start, 1),
                    "warm": (trials.warm, self._count(20)),
                    "warm, after a new commit": (trials.after_a_commit, self._count(10)),
                    f"warm, {AT_ONCE} at once": (trials.at_once, self._count(3)),
                    "submit to pull request": (trials.submit_to_pull, self._count(3)),
                    "cold": (trials.cold, self._count(3)),
                    "plain clone and `setup`": (trials.plain, self._count(3)),
                }
                for case, (measure, rounds) in cases.items():
                    times = await repeated(measure, rounds)
                    p95 = f"{milliseconds(times)[1]:,.0f}" if len(times) >= FEWEST_FOR_P95 else ""
                    row(sandbox, f"{size:,}", case, len(times), f"{statistics.median(times) * 1000:,.0f}", p95)

    async def follow_up(self) -> None:
        table("Follow-up to the Worker's model request, ms", "Worker", "From", "Database", "Samples", "Median", "p95")
        for database in DATABASES:
            script = Script()
            async with hushfix(self._url(database), TRANSPORTS[0], script) as world:
                cases = await follow_ups(world, script, random.Random(self._seed), self._count)
            for case, times in cases.items():
                row(*case, database, len(times), *(f"{time:.1f}" for time in milliseconds(times)))

    async def stop(self) -> None:
        table("Stop to the sandbox's last process gone, ms", "Database", "Samples", "Processes", "Median", "Longest")
        for database in DATABASES:
            script = Script()
            async with hushfix(self._url(database), TRANSPORTS[0], script) as world:
                stops = await stop_to_last_process(world, script, random.Random(self._seed), self._count(8))
            times = [stop.seconds * 1000 for stop in stops]
            processes = min(stop.processes for stop in stops)
            row(database, len(times), processes, f"{statistics.median(times):.0f}", f"{max(times):.0f}")

    async def recall(self) -> None:
        waits, sizes = [], []
        for triggers, database in itertools.product(self._histories, DATABASES):
            script = Script()
            async with hushfix(self._url(database), TRANSPORTS[0], script) as world:
                indexing = await store_a_year(world, triggers, self._seed)
                recall = Recall(world, script, self._seed)
                await recall.start()
                traffic = await recall.traffic(self._count(300))
                await recall.lookups(self._count(100))
            times = [
                f"{time:.1f}"
                for tool in ("read", "search again", "search")
                for time in milliseconds(recall.waits[tool])
            ]
            waits.append([f"{triggers:,}", database, f"{indexing:.0f}", *times])
            mean, share = statistics.mean(traffic.tokens), statistics.mean(traffic.repeated)
            sizes.append(
                [
                    f"{triggers:,}",
                    database,
                    len(traffic.tokens),
                    f"{mean:,.0f}",
                    f"{max(traffic.tokens):,}",
                    f"{share:.1%}",
                ]
            )
        columns = ("Indexing, s", "`read` median", "p95", "`search` median", "p95", "With indexing, median", "p95")
        table("A tool call to the request with its result, ms", "Triggers", "Database", *columns)
        for cells in waits:
            row(*cells)
        table("The Router's requests", "Triggers", "Database", "Requests", "Mean tokens", "Most", "Repeated prefix")
        for cells in sizes:
            row(*cells)

    async def polling(self) -> None:
        script = Script()
        async with hushfix(None, TRANSPORTS[0], script, MeteredGitHub) as world:
            polling = await Polling.start(world, script, random.Random(self._seed))
            title = f"Polling alone, {PULLS} open pull requests"
            table(f"{title}: until the Worker's model has it, s", "What", "Samples", "Median", "p95", "Longest")
            for kind, times in (await polling.delays(min(self._count(MOST_SAMPLES), MOST_SAMPLES))).items():
                row(kind, len(times), *(f"{time / 1000:.1f}" for time in milliseconds(times)), f"{max(times):.1f}")
            window = await polling.window(self._window)
            base_push = await polling.cost_of_a_base_push() if self._pushes_base else None
        table(f"{title}: requests", "Figure", "Number")
        row("Answered comments an hour, and as many reviews with a push and a CI run", f"{3600 / window.seconds:.0f}")
        row(f"Counted in the window of {window.seconds:.0f} s", window.counted)
        row("Of those, unchanged answers read again after its one token change", window.read_again)
        row(f"Counted an hour, with {TOKEN_CHANGES_AN_HOUR} token changes", f"{window.counted_an_hour:,.0f}")
        row("Counted an hour, if the token changed in every window", f"{window.counted * 3600 / window.seconds:,.0f}")
        row("All API requests a minute, 304s included", f"{window.requests * 60 / window.seconds:.0f}")
        if base_push is not None:
            row("Counted for one push to the base branch, after the window", base_push)
        table(f"{title}: the window's answers other than 304", "Request", "Times")
        for request, times in window.answered.most_common():
            row(f"`{request}`", times)


def main() -> None:
    parts = ("reaction", "intake", "command", "workspace", "follow-up", "stop", "recall", "polling")
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="a measure to take; may be repeated")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of samples")
    parser.add_argument(
        "--window",
        type=float,
        default=SHORTEST_WINDOW,
        help="the seconds over which polling's requests are counted. They hold one comment and one review",
    )
    parser.add_argument("--triggers", type=int, action="append", help="a store size for recall; may be repeated")
    parser.add_argument("--base-push", action="store_true", help="after polling, count what a push to the base costs")
    options = parser.parse_args()
    if options.window < SHORTEST_WINDOW:
        parser.error(f"--window must be at least {SHORTEST_WINDOW}, or part of a token change's cost is missed")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, seed {options.seed}.")
    with ExitStack() as stack:
        bench = Bench(stack, options)
        for part in options.only or parts:
            asyncio.run(getattr(bench, part.replace("-", "_"))())


main()
