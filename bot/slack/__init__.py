"""Slack as a Source: events in through Bolt, messages out through the Web API."""
