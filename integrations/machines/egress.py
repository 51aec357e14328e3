"""The service's side of every sandbox's network, on whichever Machine that sandbox runs."""

from urllib.parse import urlsplit

from engine.domain.network import Network
from integrations.machines import proxy
from integrations.machines.addresses import Endpoint, Reach
from integrations.machines.channel import Channel
from integrations.machines.environment import HOSTNAME
from integrations.machines.settings import MachineSettings
from integrations.machines.supervisor.frames import PROXY_PORT
from integrations.services import Directory
from integrations.services.settings import DOMAIN

OWN_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0", HOSTNAME)
INDEX_VARIABLES = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PIPENV_PYPI_MIRROR", "PDM_PYPI_URL")
EXTRA_INDEX_VARIABLES = ("PIP_EXTRA_INDEX_URL", "UV_INDEX")
NPM_VARIABLES = ("npm_config_registry", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY")


class Egress:
    def __init__(self, settings: MachineSettings, services: Directory | None = None) -> None:
        self._settings = settings
        self._services = services or Directory()
        self._named = settings.named_hosts, tuple(map(Endpoint.parse, settings.private_hosts))

    def environment(self, network: Network) -> dict[str, str]:
        direct = ",".join(name for name in OWN_NAMES if not Reach(network, *self._named).means_the_host(name))
        return {"NO_PROXY": direct, "no_proxy": direct} | self._for_python(network) | self._for_npm(network)

    async def serve(self, client: Channel, network: Network) -> None:
        await proxy.serve(client, Reach(network, *self._named), self._services)

    def _registries(self, network: Network, kind: str, *, extra: bool = False) -> list[str]:
        known = self._services.settings
        return [
            name
            for name in network.services
            if name in known and (known[name].kind, known[name].extra) == (kind, extra)
        ]

    def _for_python(self, network: Network) -> dict[str, str]:
        index = [self._services.address(name) for name in self._registries(network, "python")][:1]
        extras = [self._services.address(name) for name in self._registries(network, "python", extra=True)]
        if not index and network.setup and self._settings.package_index:
            index = [self._settings.package_index]
        # pip would skip an index on plain HTTP.
        trusted = [str(Endpoint(Endpoint.of_url(url).host)) for url in index + extras if url.startswith("http:")]
        lists = {INDEX_VARIABLES: index, EXTRA_INDEX_VARIABLES: extras, ("PIP_TRUSTED_HOST",): trusted}
        return {name: " ".join(values) for names, values in lists.items() if values for name in names}

    def _for_npm(self, network: Network) -> dict[str, str]:
        if name := next(iter(self._registries(network, "npm")), None):
            return dict.fromkeys(NPM_VARIABLES, self._services.address(name).rstrip("/")) | {
                "npm_config_replace_registry_host": urlsplit(self._services.settings[name].url).hostname or "",
                "npm_config_audit": "false",  # a POST, which would be refused at every install
                "YARN_UNSAFE_HTTP_WHITELIST": name + DOMAIN,
                "YARN_HTTP_PROXY": f"http://127.0.0.1:{PROXY_PORT}",
            }
        registry = self._settings.npm_registry
        return dict.fromkeys(NPM_VARIABLES, registry) if network.setup and registry else {}
