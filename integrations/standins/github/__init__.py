"""A stateful GitHub on loopback: its REST API, its webhooks, and git over HTTP."""

from integrations.standins.github.records import Check, Comment, Issue, Pull, Review
from integrations.standins.github.repo import Repo
from integrations.standins.github.server import GitHubStandin
from integrations.standins.github.webhooks import Delivery

__all__ = ["Check", "Comment", "Delivery", "GitHubStandin", "Issue", "Pull", "Repo", "Review"]
