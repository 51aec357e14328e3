"""The keys under which agents have their Transcript, inbox and runs."""

from engine.domain.audience import Audience

TRIAGE, ROUTER, WORKER = "triage", "router", "worker"


def triage_of(audience: Audience) -> str:
    return f"{TRIAGE}:{audience}"


def router_of(audience: Audience) -> str:
    return f"{ROUTER}:{audience}"


def worker_of(ticket_id: int) -> str:
    return f"{WORKER}:{ticket_id}"
