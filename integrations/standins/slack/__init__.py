"""A stateful Slack on loopback: Web API, Events API and Socket Mode."""

from integrations.standins.slack.standin import SlackStandin
from integrations.standins.slack.workspace import Message

__all__ = ["Message", "SlackStandin"]
