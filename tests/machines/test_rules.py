"""Address rules and settings, as pure functions: nothing here opens a connection."""

from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from engine.domain.network import Network
from integrations.machines import MachineSettings
from integrations.machines.addresses import Endpoint, Reach, is_public
from integrations.machines.egress import Egress

PUBLIC, PRIVATE = "93.184.216.34", "10.0.0.5"
NOT_PUBLIC = """
    0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
    192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1 fe80::1%eth0 fec0::1 fd00:ec2::254 ff02::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:0:7f00:1
    64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001:0:4136:e378:8000:63bf:3fff:fdd2 2001:db8::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_addresses_that_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", [PUBLIC, "172.32.0.1", "2606:2800:220:1::1", f"64:ff9b::{PUBLIC}"])
def test_public_addresses(address):
    assert is_public(address)


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_is_judged_alike_inside_ipv6(address):
    six_to_four = IPv6Address(0x2002 << 112 | int(address) << 80)
    for form in (f"::ffff:{address}", f"64:ff9b::{address}", str(six_to_four)):
        assert is_public(form) == is_public(str(address))


@pytest.mark.parametrize(
    ("allowed", "target", "passes"),
    [
        ("example.com", "EXAMPLE.com.:443", True),
        ("example.com", "api.example.com:443", False),
        ("example.com", "example.com.test:443", False),
        ("example.com:443", "example.com:443", True),
        ("example.com:443", "example.com:22", False),
        ("*.example.com", "a.b.example.com:443", True),
        ("*.example.com", "notexample.com:443", False),
        ("[2606:2800:0::1]", "[2606:2800::1]:443", True),
        ("not a host", "example.com:443", False),
    ],
)
def test_allowed_hosts(allowed, target, passes):
    assert (Reach(Network(hosts=(allowed,))).name_refusal(Endpoint.parse(target)) is None) == passes


def test_a_private_address_is_reached_only_if_the_operator_names_it():
    for_setup = MachineSettings(package_index="https://index.test/simple", private_hosts=["db.test"]).named_hosts
    named, hosts = (for_setup, (Endpoint("db.test"),)), ["index.test", "other.test"]
    setup, worker = Reach(Network(setup=True), *named), Reach(Network(hosts=hosts), *named)

    assert setup.name_refusal(Endpoint("any.test", 443)) is None
    assert setup.address_refusal(Endpoint("any.test", 443), [PUBLIC]) is None
    assert setup.address_refusal(Endpoint("any.test", 443), [PUBLIC, PRIVATE])
    assert setup.address_refusal(Endpoint("index.test", 443), [PRIVATE]) is None
    assert setup.address_refusal(Endpoint("index.test", 22), [PRIVATE])
    assert setup.address_refusal(Endpoint("db.test", 5432), [PRIVATE]) is None
    assert worker.address_refusal(Endpoint("other.test", 443), [PUBLIC]) is None
    assert "private_hosts" in worker.address_refusal(Endpoint("other.test", 443), [PRIVATE])
    assert "private_hosts" in worker.address_refusal(Endpoint("index.test", 443), [PRIVATE])
    assert "allow_hosts" in worker.name_refusal(Endpoint("db.test", 5432))
    hosts.append("db.test:5432")
    assert worker.name_refusal(Endpoint("db.test", 5432)) is None
    assert worker.address_refusal(Endpoint("db.test", 5432), [PRIVATE]) is None
    assert worker.name_refusal(Endpoint("db.test", 22))


@pytest.mark.parametrize(
    ("network", "is_own"),
    [
        (Network(setup=True), False),
        (Network(), True),
        (Network(hosts=("localhost",)), False),
        (Network(hosts=("localhost:5000",)), False),
        (Network(hosts=("localhost:6000", "127.0.0.1")), True),
    ],
)
def test_localhost_is_the_sandboxs_own_unless_it_may_reach_the_hosts(network, is_own):
    direct = Egress(MachineSettings(private_hosts=["localhost:5000"])).environment(network)["NO_PROXY"].split(",")
    assert ("localhost" in direct, "127.0.0.1" in direct) == (is_own, True)


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("package_index", "https://me:canary@index.test/simple", "credentials"),
        ("npm_registry", "https://index.test/?token=canary", "credentials"),
        ("package_index", "index.test/simple", "http"),
        ("private_hosts", ["https://db.test"], "host:port"),
        ("private_hosts", ["db.test:0"], "host:port"),
        ("toolchain", ["tools"], "absolute"),
        ("toolchain", ["/"], "overlaps"),
        ("toolchain", ["/home/worker/.nvm"], "overlaps"),
        ("memory", 1, "Extra"),
    ],
)
def test_a_bad_setting_is_refused_without_being_repeated(key, value, complaint):
    with pytest.raises(ValidationError, match=complaint) as refusal:
        MachineSettings(**{key: value})
    assert "canary" not in str(refusal.value)
