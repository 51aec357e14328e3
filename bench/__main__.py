"""`make bench`: the service through the wire, with a model that answers at once. Prints Markdown tables."""

import argparse
import asyncio
import itertools
import os
import platform
import random
import statistics
from contextlib import ExitStack

from bench import measures
from bench.subjects import bare_bolt, hushfix
from integrations.standins.model.script import Script
from tests import podman
from tests.postgres import running_postgres

TRANSPORTS = ("Socket Mode", "HTTP")
DATABASES = ("SQLite", "PostgreSQL")
MESSAGE_WORDS = {"short": 12, "7,000 words": 7000}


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
    def __init__(self, stack: ExitStack, seed: int, scale: float) -> None:
        self._stack = stack
        self._postgres = stack.enter_context(running_postgres())
        self._seed = seed
        self._scale = scale

    def _url(self, database: str) -> str | None:
        return self._postgres.new_database() if database == "PostgreSQL" else None

    def _count(self, full: int) -> int:
        return max(3, round(full * self._scale))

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
        sandboxes: dict[str, dict[str, str]] = {"bubblewrap": {"kind": "bubblewrap"}}
        if not podman.lacking():
            engine = self._stack.enter_context(podman.running_podman())
            sandboxes["Podman"] = {"kind": "docker", "docker_host": engine.host, "image": engine.image}
        cases = [*itertools.product(sandboxes, (100, 10_000), DATABASES[:1]), ("bubblewrap", 100, DATABASES[1])]
        for sandbox, size, database in cases:
            rng, script = random.Random(self._seed), Script()
            files = {f"part{n % 100}/file{n}.py": f"value = {rng.random()}\n" * 40 for n in range(size)}
            async with hushfix(self._url(database), TRANSPORTS[0], script) as world:
                await world.github.add_repo("acme/api", files)
                world.config["repos"]["acme/api"] = {"test": "pytest {targets} --junitxml={report}"}
                world.config["sandbox"] = sandboxes[sandbox]
                await world.start()
                first, *times = await measures.mention_to_first_command(world, script, self._count(20))
            row(sandbox, f"{size:,}", database, *(f"{time:,.0f}" for time in (first * 1000, *milliseconds(times))))


def main() -> None:
    parts = ("reaction", "intake", "command")
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of samples")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, seed {options.seed}.")
    with ExitStack() as stack:
        bench = Bench(stack, options.seed, options.scale)
        for part in options.only or parts:
            asyncio.run(getattr(bench, part)())


main()
