"""A Chat Completions server on loopback, whose answers come from a script or from a person."""

from integrations.standins.model.exchange import Answer, Failure, Request, call, say
from integrations.standins.model.server import ModelStandin

__all__ = ["Answer", "Failure", "ModelStandin", "Request", "call", "say"]
