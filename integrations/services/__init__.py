"""The operator's named services, used with their keys added on the host's side."""

from integrations.services.directory import Directory, open_services
from integrations.services.settings import ServiceName, ServiceSettings

__all__ = ["Directory", "ServiceName", "ServiceSettings", "open_services"]
