import logging
import time
import traceback

import aiohttp
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from structlog.testing import capture_logs

from engine.domain.errors import Refused, Unavailable
from integrations.github.credentials import AppKey, Token

CANARY = "canary-19"
USUAL = {"metadata": "read", "contents": "write", "pull_requests": "write", "issues": "write"}
USUAL |= dict.fromkeys(["checks", "statuses", "actions"], "read")


def pem(key):
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, layout, serialization.NoEncryption()).decode()


def printed(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("extra", [{}, {"workflows": "write"}])
async def test_each_repository_gets_its_own_narrow_token(github, app_forge, repo, extra):
    github.access.app_permissions |= {"administration": "write", "actions": "write", **extra}
    repos = [repo, await github.add_repo("acme/web", {"a": "1"}), await github.add_repo("b/api", {"a": "1"})]
    for each in repos * 2:
        await app_forge.remote(each.name)

    grants = [(grant.repos, grant.permissions) for grant in github.access.minted.values()]
    assert grants == [([each], USUAL | extra) for each in repos]


async def test_a_token_near_its_end_is_replaced_before_github_rejects_it(github, app_forge, repo):
    github.access.token_lifetime = 6 * 60
    short_lived = await app_forge.remote("acme/api")
    github.access.token_lifetime = 3600
    fresh = await app_forge.remote("acme/api")
    assert short_lived != fresh == await app_forge.remote("acme/api")


async def test_a_write_with_an_expired_token_goes_through_with_a_new_one(github, app_forge, repo, open_pull):
    await open_pull(app_forge)
    github.expire_tokens()
    await app_forge.update_pull("acme/api", 1, title="Later", body="")
    assert (repo.pulls[0].title, len(github.access.minted)) == ("Later", 2)


async def test_a_second_401_is_final(github, app_forge, repo):
    github.fail("GET", "/acme/api", 401, times=10)
    with pytest.raises(Refused, match="GITHUB_APP_ID"):
        await app_forge.repository("acme/api")
    assert len(github.access.minted) == 2


async def test_a_failed_mint_is_not_remembered(github, app_forge, repo):
    github.fail("POST", "/access_tokens", 503)
    with pytest.raises(Unavailable):
        await app_forge.repository("acme/api")
    assert await app_forge.repository("acme/api")


async def test_values_survive_an_environment_file(github, connect, repo):
    one_line = AppKey(int(github.app_id), github.private_key.replace("\n", "\\n"))
    for credential in one_line, Token(f" {github.token}\n"):
        assert await connect(credential, github.api_url + "/").repository("acme/api")


def test_a_bad_private_key_names_its_variable(github, connect):
    truncated, other_kind = github.private_key[:200], pem(ed25519.Ed25519PrivateKey.generate())
    for text in "", "hushfix.private-key.pem", truncated, other_kind:
        with pytest.raises(Refused, match="GITHUB_PRIVATE_KEY"):
            connect(AppKey(github.app_id, text), github.api_url)


async def test_a_key_and_an_id_that_do_not_match_are_named(github, connect, repo):
    other_key = pem(rsa.generate_private_key(65537, 2048))
    for credential in AppKey(github.app_id, other_key), AppKey("1", github.private_key):
        with pytest.raises(Refused, match="GITHUB_APP_ID and GITHUB_PRIVATE_KEY"):
            await connect(credential, github.api_url).repository("acme/api")


@pytest.mark.parametrize(
    ("issued", "expires", "status"), [(-60, 540, 200), (-60, 900, 401), (-600, -60, 401), (120, 540, 401)]
)
async def test_the_standin_checks_a_jwts_times(github, repo, issued, expires, status):
    now = int(time.time())
    claims = {"iss": github.app_id, "iat": now + issued, "exp": now + expires}
    headers = {"Authorization": f"Bearer {jwt.encode(claims, github.private_key, 'RS256')}"}
    async with aiohttp.request("GET", f"{github.api_url}/repos/acme/api/installation", headers=headers) as got:
        assert got.status == status


async def test_an_uninstalled_app_is_told_to_install(app_forge, repo):
    repo.app_installed = False
    with pytest.raises(Refused, match="not installed on acme/api"):
        await app_forge.repository("acme/api")


async def test_a_missing_permission_is_named(github, forge, repo, open_pull):
    github.access.app_permissions["pull_requests"] = "read"
    github.access.personal.permissions["pull_requests"] = "read"
    with pytest.raises(Refused, match="Pull requests: write"):
        await open_pull(forge)


async def test_a_token_that_cannot_read_branches_is_told_so(github, token_forge, repo, open_pull):
    del github.access.personal.permissions["contents"]
    with pytest.raises(Refused, match="Contents: write"):
        await open_pull(token_forge)


async def test_a_private_repository_without_access_looks_missing(github, token_forge, repo):
    github.access.personal.repos = []
    with pytest.raises(Refused, match=r"Not Found.*GITHUB_TOKEN has access to acme/api"):
        await token_forge.repository("acme/api")


@pytest.mark.parametrize("value", [CANARY, f"{CANARY}\nmore", f"{CANARY}€", ""])
async def test_a_bad_token_is_named_and_not_shown(github, connect, repo, value):
    with pytest.raises(Refused, match="GITHUB_TOKEN") as caught:
        await connect(Token(value), github.api_url).repository("acme/api")
    assert CANARY not in printed(caught)


async def test_a_token_that_a_server_echoes_is_not_shown(canned, connect):
    canned.answer("GET", "", {"message": f"Bearer {CANARY} is blocked"}, 403)
    with pytest.raises(Refused, match="is blocked") as caught:
        await connect(Token(CANARY), canned.url).repository("acme/api")
    assert CANARY not in printed(caught)


async def test_no_credential_is_logged_or_in_a_repr(github, forge, repo, open_pull, caplog):
    caplog.set_level(logging.DEBUG)
    with capture_logs() as events:
        await open_pull(forge)
    seen = f"{events} {caplog.text} {Token(github.token)} {AppKey(1, github.private_key)}"
    assert events
    for secret in github.token, "PRIVATE KEY", *github.access.minted:
        assert secret not in seen
