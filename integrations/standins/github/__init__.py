"""A stateful GitHub on loopback: the REST calls that the Forge makes, and git over HTTP."""

from integrations.standins.github.repo import Pull, Repo
from integrations.standins.github.server import GitHubStandin

__all__ = ["GitHubStandin", "Pull", "Repo"]
