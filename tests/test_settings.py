import os
from pathlib import Path

import pytest

from bot.settings import BadSettings, load_config, load_environment, service_keys

EXAMPLE = (Path(__file__).parent.parent / "hushfix.example.toml").read_text()


ORDERS = '[services.orders]\nurl = "https://orders.test/v1"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "hushfix.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "hushfix.toml")

    return load


def test_the_example_is_whole_however_an_editor_saves_it(load):
    config = load(EXAMPLE)
    assert (config.host, config.port, list(config.repos)) == ("127.0.0.1", 8377, ["acme/api"])
    assert load(EXAMPLE.replace("\n", "\r\n"), "utf-8-sig") == config
    with pytest.raises(BadSettings, match="Save it as UTF-8"):
        load(EXAMPLE, "utf-16")


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("port =", "prot =", "prot: unknown key. Did you mean port?"),
        ("[models]", "[model]", "model: unknown key. Did you mean models?"),
        ("setup =", "set_up =", "repos.acme/api.set_up: unknown key. Did you mean setup?"),
        ('"observe"', '"Auto"', "policy.mode: 'Auto' is not one of: off, observe, shadow, auto. Did you mean auto?"),
        ('people = "members"', "", 'policy.people: must be "members"'),
        ('"members"', '"everyone"', 'policy.people: must be "members"'),
        ('["U0123"]', '"U0123"', "policy.admins: must be a list"),
        ('["U0123"]', '["@lead"]', "policy.admins: '@lead' is not a member's id"),
        ('"acme/api"', "api", "repos.api: a repository is named with its owner"),
        (" --junitxml={report}", "", "repos.acme/api.test: must contain {report}"),
        ("8377", "99999", "port: Input should be less than or equal to 65535"),
        ('"chat"', "chat", "cannot be read as TOML: Invalid value (at line 5"),
        ("[repos", '[policy.channels."#dev"]\n[repos', "policy.channels: '#dev' is not a channel's id"),
        (
            "[repos",
            '[policy.channels.C1]\nmod = "off"\n[repos',
            "policy.channels.C1.mod: unknown key. Did you mean mode?",
        ),
        ("[repos", '[policy.channels.C1]\nrepos = ["acme/apj"]\n[repos', "Did you mean acme/api?"),
        ("[repos", "[policy.rules]\nfix-silent = false\n[repos", "Did you mean fix-silently?"),
        ("[repos", '[policy.channels."acme/apj"]\n[repos', "acme/apj is not under [repos]. Did you mean acme/api?"),
        ("[repos", '[policy.channels.C1]\nreply_in = "#dev"\n[repos', "reply_in: must be a channel's id"),
        ("[repos", '[policy.channels.C1]\nreply_in = "C1"\n[repos', "does not speak in C1 either"),
        ("[repos", '[policy.github_logins]\nU1 = "a"\nU2 = "A"\n[repos', "two people have the same login"),
        ("[repos", '[policy.github_logins]\nU1 = "a b"\n[repos', "policy.github_logins.U1: must be a GitHub login"),
        ("[repos", '[git]\nbranch_prefix = "a..b/"\n[repos', "git.branch_prefix: must be letters"),
        ("[repos", '[git]\nemail = "nobody"\n[repos', "git.email: must be a mail address"),
        ("[repos", '[sandbox]\npackage_index = "https://u:hunter2@e.com"\n[repos', "must hold no user, password"),
        ("setup =", 'allow_hosts = ["https://a.test"]\nsetup =', "allow_hosts: 'https://a.test' is not name"),
    ],
)
def test_a_mistake_names_itself(load, old, new, message):
    with pytest.raises(BadSettings) as raised:
        load(EXAMPLE.replace(old, new, 1))
    assert message in str(raised.value) and "hunter2" not in str(raised.value)


def test_a_mistake_in_a_service_names_itself(load):
    mcp, npm = f'{ORDERS}kind = "mcp"\n', f'{ORDERS}kind = "npm"\n'
    for addition, message in [
        (f'services = ["order"]\n{ORDERS}', "services: order is not under [services]. Did you mean orders?"),
        (f'setup_services = ["orders"]\n{mcp}tools = ["a"]', "orders is an MCP server"),
        (f'services = ["orders", "b"]\n{npm}{npm.replace("orders]", "b]")}', "would each be the npm registry"),
        (ORDERS.replace("orders]", "Or_ders]"), "services.Or_ders: a service's name is"),
        (ORDERS.replace("//", "//u:hunter2@"), "services.orders.url: must be an http:// or https:// URL"),
        (f'{ORDERS}key = "hunter2"', "no key belongs in this file"),
        (f'{ORDERS}key_variable = "hunter2"', "not the key itself"),
        (f'{ORDERS}header = "X-Key"', "key_variable is required"),
        (f'{ORDERS}write = ["/orders"]', "services.orders.write: '/orders' is not a method and a path"),
        (f'{ORDERS}reads = ["GET /"]', "Did you mean read?"),
        (f'{ORDERS}tools = ["a"]', "tools is only for the kind mcp"),
        (mcp, "list the tools"),
        ('[services.files]\nkind = "mcp"\ncommand = "serve-files"', "would run on the host"),
    ]:
        with pytest.raises(BadSettings) as raised:
            load(f"{EXAMPLE}\n{addition}")
        assert message in str(raised.value) and "hunter2" not in str(raised.value)


def test_a_services_key_comes_from_the_variable_that_it_names(load, tmp_path, monkeypatch):
    config = load(f'{EXAMPLE}\n{ORDERS}key_variable = "ORDERS_KEY"\n{ORDERS.replace("orders]", "open]")}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    with pytest.raises(BadSettings, match=r"ORDERS_KEY: the key of services\.orders"):
        service_keys(config)
    Path(".env").write_text("ORDERS_KEY='from-the-file '")
    assert service_keys(config) == {"orders": "from-the-file"}
    os.environ["ORDERS_KEY"] = "short"
    with pytest.raises(BadSettings, match="8 or more"):
        service_keys(config)


def test_dot_env_as_people_write_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {"OPENAI_API_KEY": "from-the-environment"})
    lines = ["export SLACK_BOT_TOKEN='xoxb-1 '", "GITHUB_TOKEN=", "OPENAI_API_KEY=file", "DATABASE_URL=postgres://h/db"]
    Path(".env").write_bytes("\r\n".join(lines).encode("utf-8-sig"))

    environment = load_environment()

    assert environment.secrets == ["xoxb-1", "from-the-environment", "postgres://h/db"]
    assert environment.store_url == "postgresql://h/db"
