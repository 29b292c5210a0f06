import random
from contextlib import suppress
from ipaddress import ip_address

import pytest

from core.config.environment import EnvironmentSettings
from core.config.hosts import Endpoint
from core.config.projects import Mode, Project
from core.environment.environment import WorkspaceCallbacks
from core.policy.effects import Effect, Intent
from core.policy.grants import Grant
from core.policy.policy import Allow, Ask, Confinement, Deny, Policy
from core.sandbox.proxy.gate import anybody, may_use
from core.sandbox.proxy.requests import parse_request
from tests.core.workspace.bench import Agent, sh
from tests.core.workspace.servers import GET, serving


@pytest.fixture
def server():
    with serving("127.0.0.2") as server:
        yield server


async def test_listed_hosts_are_reached_plainly_and_through_a_tunnel(bench, server):
    port = server.server_port
    bench.configure(network=[f"API.test:{port}", f"*.cdn.test:{port}", server.host])
    async with bench.open() as workspace:
        assert await sh(workspace, f"{GET} -H 'Host: other.test' http://api.test:{port}/a?b") == "hello\n"
        assert await sh(workspace, f"{GET} --proxytunnel http://a.cdn.test:{port}/c") == "hello\n"
        both_ways = (
            f"seq 900000 > big; {GET} -H Expect: --data-binary @big http://api.test:{port} | cmp - big"
        )
        await sh(workspace, both_ways)
    assert server.seen[:2] == [(f"api.test:{port}", "/a?b"), (f"a.cdn.test:{port}", "/c")]


async def test_other_hosts_and_ports_are_refused_by_name_and_never_looked_up(bench, server):
    port = server.server_port
    bench.configure(network=["api.test"], private_networks=["127.0.0.2"])
    async with bench.open() as workspace:
        command = f"{GET} http://api.test:{port}; {GET} https://other.test:{port}"
        text = await Agent(workspace).text("bash", command=command)
        assert f"[Refused hosts: api.test:{port}, other.test:{port}. " in text
        assert "Refused" not in await Agent(workspace).text("bash", command="true")
        assert not (await workspace.run(f"{GET} --noproxy '*' http://{server.host}", 60)).ok
    assert (server.seen, bench.looked_up) == ([], [])


async def test_an_allowed_name_does_not_lead_to_a_private_address(bench, server):
    async with bench.open(callbacks=WorkspaceCallbacks(permit=anybody)) as workspace:
        command = f"{GET} http://api.test:{server.server_port}; {GET} http://unknown.test"
        text = await Agent(workspace).text("bash", command=command)
    assert "is at the private address 127.0.0.2. Only the operator" in text
    assert text.endswith("[unknown.test:80 can't be reached: its name doesn't resolve.]")
    assert server.seen == []


async def test_only_listed_ports_of_the_servers_loopback_appear_inside(bench):
    with serving() as listed, serving() as other:
        bench.configure(network=[listed.host, "localhost:80"])
        async with bench.open() as workspace:
            assert await sh(workspace, f"{GET} http://localhost:{listed.server_port}") == "hello\n"
            assert not (await workspace.run(f"{GET} http://{other.host}", 60)).ok
            assert not (await workspace.run(f"{GET} -f --noproxy '' http://{other.host}", 60)).ok
        assert other.seen == []


async def test_nonsense_gets_an_answer(bench):
    async with bench.open() as workspace:
        talk = r"exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf 'HELO\r\n\r\n' >&3; cat <&3"
        assert (await sh(workspace, talk)).startswith("HTTP/1.1 400 ")


@pytest.mark.parametrize(
    "address", ["127.0.0.9", "::1", "::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::"]
)
def test_loopback_is_private_however_it_is_written(address):
    assert not may_use(EnvironmentSettings(), ip_address(address), 80)


def test_hosts_are_read_as_people_write_them():
    written = ["https://API.test/", "http://api.test", "api.test.", "[0::1]:8080", "*.cdn.test"]
    read = ("api.test:443", "api.test:80", "api.test", "[::1]:8080", "*.cdn.test")
    assert EnvironmentSettings(network=written).network == read
    for wrong in ("*", "api.test/v1", "api.test:0", "api.test:70000", "a b", "[1]", ""):
        with pytest.raises(ValueError, match="is not a host"):
            EnvironmentSettings(network=[wrong])
    assert not Endpoint("evilcdn.test", 443).matches("*.cdn.test")


def test_a_mangled_request_is_refused_or_names_the_host_that_it_is_sent_to():
    chance, understood = random.Random(5), 0
    for _ in range(3000):
        head = bytearray(b"GET http://user@api.test:81/a?b HTTP/1.1\r\nHost: other.test")
        for _ in range(chance.randint(1, 3)):
            head.insert(chance.randrange(len(head)), chance.choice(b"@:/[]*#?. \r\n\0\xffa9"))
        with suppress(ValueError):
            request = parse_request(bytes(head))
            host = request.head.split(b"\r\n")[1].removeprefix(b"Host: ")
            assert Endpoint.parse(host.decode(), 80) == request.endpoint
            understood += 1
    assert understood > 100


def test_a_grant_covers_one_host_and_port_and_rules_come_first():
    rules = [{"host": "*.paste.test", "action": "deny"}, {"host": "docs.test", "action": "allow"}]
    grants = [Grant(effect=Effect.OUTSIDE, host=host) for host in ("api.test:443", "a.paste.test:443")]
    policy = Policy(Project(repo="shop", rules=rules), Mode.STANDARD, Confinement.SANDBOX, grants)
    expected = {"api.test:443": Allow, "api.test:22": Ask, "a.paste.test:443": Deny, "docs.test:80": Allow}
    assert {
        host: type(policy.judge(Intent("network", Effect.OUTSIDE, host=host))) for host in expected
    } == expected
    assert isinstance(policy.judge(Intent("setup", Effect.OUTSIDE)), Ask)
