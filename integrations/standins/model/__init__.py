"""A model server on loopback, with both of OpenAI's APIs, whose answers come from a script or from a person."""

from integrations.standins.model.exchange import Answer, Failure, Request, call, say
from integrations.standins.model.server import ModelStandin

__all__ = ["Answer", "Failure", "ModelStandin", "Request", "call", "say"]
