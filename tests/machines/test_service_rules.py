"""A service's rules and the scrubbing of its key, as pure functions."""

import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.domain.errors import Refused
from integrations.services import ServiceSettings
from integrations.services.rules import check_no_override, check_path
from integrations.services.scrubbing import Scrubber


def test_rules_are_judged_on_every_reading_of_a_path():
    read, write = ["GET /docs/**", "GET /orders/*", "POST /search"], ["POST /orders/*/notes", "GET /docs/rebuild"]
    rules = ServiceSettings(url="https://api.test/v1/", read=read, write=write).rules
    expected = {
        "GET /v1/docs": "read",
        "HEAD /v1/docs/a/b%2Fc": "read",
        "GET /v1/%64ocs/a": "read",
        "GET /v1/orders/7/": "read",
        "POST /v1/search": "read",
        "POST /v1/orders/7/notes": "write",
        "GET /v1/docs/rebuild/": "write",
        "HEAD /v1/docs/re%62uild": "write",
        **dict.fromkeys(["GET /v1/docs/Rebuild", "GET /v1/docs/rebuild;a", "GET /v1/docs%2Fa", "GET /v1/docsx"]),
        **dict.fromkeys(["GET /v1/orders/7%2Fcard", "GET /v1/orders/7%252Fcard", "GET /v1/orders", "GET /docs"]),
        **dict.fromkeys(["POST /v1/search/all", "PUT /v1/search", "POST /v1/orders/7%2Fnotes"]),
    }
    for request, verdict in expected.items():
        found = "read" if rules.is_read(*request.split()) else "write" if rules.is_write(*request.split()) else None
        assert found == verdict, request


def test_what_servers_read_in_different_ways_is_refused():
    unclear = "/../a /a/./b /a/.. /%2e%2E/a /a%2f..%2fb /%252e%252e/a /..;/a /a//b /a\\b /a%5cb /a%00 /a%3fb /%c0%ae a"
    for path in unclear.split():
        with pytest.raises(Refused):
            check_path(path)
    for path in ("/", "/.well-known/a", "/a..b/c.", "/@acme%2ftiny", "/caf%C3%A9%20100%25"):
        check_path(path)
    for header, form in [
        ("X_Method_Override", ""),
        ("X-Original-URL", ""),
        ("", "a=1&%5Fmethod=PUT"),
        ("", '{"_method": 1}'),
    ]:
        with pytest.raises(Refused):
            check_no_override([header], form)
    check_no_override(["Accept"], "payment_method=card&method=post", '{"method": "find"}')


@given(st.text('abcXYZ019/+=&"\\ ~', min_size=8, max_size=12), st.binary(max_size=5), st.integers(1, 40))
async def test_no_form_of_a_key_passes_however_the_stream_is_cut(tail, before, size):
    key = f"K{tail}"
    forms = [key, quote(key, safe=""), json.dumps(key)[1:-1], "".join(f"\\u{ord(c):04X}" for c in key)]
    encoded = base64.b64encode(before + key.encode())
    data = b"\xff" * 300 + b"|".join([*map(str.encode, forms), encoded]) + b"\xfe" * 300

    async def chunks():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    scrubbed = b"".join([chunk async for chunk in Scrubber(key).stream(chunks())])
    assert len(scrubbed) == len(data) and scrubbed.count(b"[redacted") == 5
    assert scrubbed.startswith(b"\xff" * 300) and scrubbed.endswith(b"\xfe" * 300)
