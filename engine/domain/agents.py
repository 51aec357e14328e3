"""The keys under which agents have their Transcript, inbox and runs."""

from engine.domain.audience import Audience

TRIAGE, ROUTER, WORKER = "triage", "router", "worker"


def triage_of(audience: Audience) -> str:
    return f"{TRIAGE}:{audience}"


def router_of(audience: Audience) -> str:
    return f"{ROUTER}:{audience}"


def worker_of(ticket_id: int) -> str:
    return f"{WORKER}:{ticket_id}"


def helper_of(worker: str, job: str) -> str:
    """A helper has a Transcript, but lives in its Worker's run."""
    return f"{worker}:{job}"


def ticket_of(key: str) -> int | None:
    """For a Worker's key, or one of its helpers'."""
    role, _, subject = key.partition(":")
    return int(subject.partition(":")[0]) if role == WORKER else None
