"""The service's side of every sandbox's network, on whichever Machine that sandbox runs."""

from engine.domain.network import Network
from integrations.machines import proxy
from integrations.machines.addresses import Endpoint, Reach
from integrations.machines.channel import Channel
from integrations.machines.environment import HOSTNAME
from integrations.machines.settings import MachineSettings
from integrations.services import Directory

OWN_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0", HOSTNAME)
INDEX_VARIABLES = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PIPENV_PYPI_MIRROR", "PDM_PYPI_URL")
NPM_VARIABLES = ("npm_config_registry", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY")


class Egress:
    def __init__(self, settings: MachineSettings, services: Directory | None = None) -> None:
        self._settings = settings
        self._services = services

    def environment(self, network: Network) -> dict[str, str]:
        settings = self._settings
        # A loopback name that the operator gave means the host's loopback, which lies beyond the proxy.
        named = {named.host for named in settings.named_hosts} if network.setup else set()
        direct = ",".join(name for name in OWN_NAMES if name not in named)
        variables = {"NO_PROXY": direct, "no_proxy": direct}
        if network.setup and settings.package_index:
            variables |= dict.fromkeys(INDEX_VARIABLES, settings.package_index)
            if settings.package_index.startswith("http:"):  # pip would skip it
                variables["PIP_TRUSTED_HOST"] = str(Endpoint(Endpoint.of_url(settings.package_index).host))
        if network.setup and settings.npm_registry:
            variables |= dict.fromkeys(NPM_VARIABLES, settings.npm_registry)
        return variables

    async def serve(self, client: Channel, network: Network) -> None:
        await proxy.serve(client, Reach(network, self._settings.named_hosts))
