"""What makes a repository's hosts and services wrong beyond their types."""

from collections.abc import Iterator, Mapping

from bot.problems import nearest
from engine.domain.policy import Repo
from integrations.machines.addresses import Endpoint
from integrations.services.settings import ServiceSettings

Services = Mapping[str, ServiceSettings]


def network_problems(repos: Mapping[str, Repo], services: Services) -> list[str]:
    return [f"repos.{name}.{problem}" for name, repo in repos.items() for problem in _in_repo(repo, services)]


def _in_repo(repo: Repo, services: Services) -> Iterator[str]:
    for host in repo.allow_hosts:
        try:
            Endpoint.parse(host)
        except ValueError:
            shown = "an entry" if "@" in host else repr(host)
            yield f"allow_hosts: {shown} is not name, name:port or *.name, with no scheme or path"
    for key, names in (("services", repo.services), ("setup_services", repo.setup_services)):
        for name in names:
            if name not in services:
                yield f"{key}: {name} is not under [services]{nearest(name, services)}"
            elif key == "setup_services" and services[name].kind == "mcp":
                yield f"{key}: {name} is an MCP server, which only a Worker can call. List it in services"
        for kind, advice in (("python", "Give all but one extra = true"), ("npm", "npm takes only one")):
            main = [name for name, it in services.items() if name in names and it.kind == kind and not it.extra]
            if len(main) > 1:
                yield f"{key}: {' and '.join(main)} would each be the {kind} registry. {advice}"
