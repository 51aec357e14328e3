"""The variables that commands start with. None comes from the host's environment."""

from engine.domain.machine import HOME
from integrations.machines.launcher import SHARED
from integrations.machines.settings import MachineSettings
from integrations.machines.supervisor.frames import PROXY_PORT

HOSTNAME = "sandbox"
BUNDLE = "certificates.pem"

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
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
)


def own_environment(settings: MachineSettings) -> dict[str, str]:
    """What the Machine sets. The launcher's own process sees it, so none of it may come from the service."""
    variables = UNATTENDED | dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{PROXY_PORT}")
    if settings.certificates:
        variables |= dict.fromkeys(CERTIFICATE_VARIABLES, f"{SHARED}/{BUNDLE}")
    return variables
