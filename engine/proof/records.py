"""What earlier runs of a part have shown: each test's result on a base, and which tests are flaky."""

import hashlib
import time
from collections.abc import Collection, Mapping

from engine.proof.junit import Verdict
from engine.proof.runs import Runner
from engine.store import results
from engine.store.database import Reader

_FLAKY_SECONDS = 14 * 86400


async def base_verdicts(runner: Runner) -> dict[str, Verdict] | None:
    async with runner.services.database.read() as reader:
        cached = await results.cached_base_results(reader, _base_key(runner))
    return None if cached is None else {name: Verdict(verdict) for name, verdict in cached.items()}


async def keep_base_verdicts(runner: Runner, verdicts: Mapping[str, Verdict]) -> None:
    async with runner.services.database.write() as tx:
        await results.cache_base_results(tx, _base_key(runner), {name: str(v) for name, v in verdicts.items()})


async def flaky(runner: Runner, tree: str = "") -> set[str]:
    """With `tree`, those seen in exactly these files: a Worker's own test is a new one once it has mended it."""
    async with runner.services.database.read() as reader:
        return set(await _last_seen(reader, _flaky_key(runner, tree)))


async def note_flaky(runner: Runner, names: Collection[str], tree: str = "") -> None:
    if names:
        async with runner.services.database.write() as tx:
            key = _flaky_key(runner, tree)
            seen = await _last_seen(tx, key) | dict.fromkeys(names, str(time.time()))
            await results.cache_base_results(tx, key, seen)


async def _last_seen(reader: Reader, key: str) -> dict[str, str]:
    kept = await results.cached_base_results(reader, key) or {}
    return {name: at for name, at in kept.items() if float(at) > time.time() - _FLAKY_SECONDS}


def _base_key(runner: Runner) -> str:
    checkout, part, network = runner.checkout, runner.part, runner.network
    reach = (*sorted(network.hosts), *network.services)
    return _key(checkout.setup, checkout.base, runner.folder, part.start, part.test, *reach)


def _flaky_key(runner: Runner, tree: str) -> str:
    return _key("flaky", runner.checkout.mirror.repo, runner.folder, tree)


def _key(*inputs: str) -> str:
    return hashlib.sha256("\0".join(inputs).encode()).hexdigest()
