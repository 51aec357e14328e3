"""The variables that commands start with. None comes from the host's environment."""

from engine.domain.machine import HOME, Network
from integrations.machines.addresses import Endpoint
from integrations.machines.launcher import SHARED
from integrations.machines.settings import MachineSettings
from integrations.machines.supervisor.frames import PROXY_PORT

HOSTNAME = "sandbox"
BUNDLE = "certificates.pem"
OWN_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0", HOSTNAME)

UNATTENDED = {
    "HOME": HOME,
    "USER": "worker",
    "LOGNAME": "worker",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "PAGER": "cat",
    "EDITOR": "true",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_CONFIG_SYSTEM": f"{SHARED}/gitconfig",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
    "PIP_NO_INPUT": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
}
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
INDEX_VARIABLES = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PIPENV_PYPI_MIRROR", "PDM_PYPI_URL")
NPM_VARIABLES = ("npm_config_registry", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY")
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
)


def environment(settings: MachineSettings, network: Network) -> dict[str, str]:
    # A loopback name that the operator gave means the host's loopback, which lies beyond the proxy.
    named = {named.host for named in settings.named_hosts} if network.setup else set()
    direct = ",".join(name for name in OWN_NAMES if name not in named)
    variables = UNATTENDED | dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{PROXY_PORT}")
    variables |= {"NO_PROXY": direct, "no_proxy": direct}
    if settings.certificates:
        variables |= dict.fromkeys(CERTIFICATE_VARIABLES, f"{SHARED}/{BUNDLE}")
    if network.setup and settings.package_index:
        variables |= dict.fromkeys(INDEX_VARIABLES, settings.package_index)
        if settings.package_index.startswith("http:"):  # pip would skip it
            variables["PIP_TRUSTED_HOST"] = str(Endpoint(Endpoint.of_url(settings.package_index).host))
    if network.setup and settings.npm_registry:
        variables |= dict.fromkeys(NPM_VARIABLES, settings.npm_registry)
    return variables
