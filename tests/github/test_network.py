"""What stands between the bot and GitHub in a company's network."""

import socket
import ssl
from base64 import b64encode

import pytest
import trustme

from prowbot.github import Token, http_client
from prowbot.model.errors import Unavailable
from tests.github.scripted import REPO, ROOT, Reply

USER = Reply(200, {"login": "bot"})


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    return authority


@pytest.fixture
async def private_server(start_server, authority):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    server = await start_server(tls)
    server.on("GET /user", USER)
    return server


async def test_an_unknown_authority_is_sent_nothing(private_server, connect):
    with pytest.raises(Unavailable, match="CertificateError"):
        await connect(private_server.url, Token("secret-token")).login()

    assert private_server.calls == []


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
async def test_the_environment_names_a_private_authority(private_server, connect, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, str(tmp_path / "authority.pem"))

    assert await connect(private_server.url, Token("secret-token")).login() == "bot"


async def test_a_bundle_that_cannot_be_read_is_named(private_server, connect, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "gone.pem"))

    with pytest.raises(Unavailable, match=r"gone\.pem"):
        await connect(private_server.url, Token("secret-token")).login()


async def test_requests_go_through_the_proxy_with_its_password(server, start_server, client, monkeypatch):
    proxy = await start_server()
    proxy.on(f"GET {server.url}/user", USER)
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/api/v3").replace("//", "//me:word@"))
    monkeypatch.setenv("no_proxy", "")

    assert await client.login() == "bot"
    assert proxy.calls[0].headers["Proxy-Authorization"] == f"Basic {b64encode(b'me:word').decode()}"
    assert server.calls == []


async def test_a_network_can_be_exempt_from_the_proxy(server, start_server, client, monkeypatch):
    proxy = await start_server()
    server.on("GET /user", USER)
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/api/v3"))
    monkeypatch.setenv("no_proxy", "127.0.0.0/8")

    assert await client.login() == "bot"
    assert proxy.calls == []


async def test_a_proxy_that_never_opens_its_tunnel_is_given_up(private_server, connect, monkeypatch):
    monkeypatch.setattr(http_client, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")

        with pytest.raises(Unavailable, match="Timeout"):
            await connect(private_server.url, Token("secret-token")).login()


async def test_a_socks_proxy_is_sent_nothing(start_server, client, monkeypatch):
    proxy = await start_server()
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/api/v3").replace("http://", "socks5://"))
    monkeypatch.setenv("no_proxy", "")

    with pytest.raises(Unavailable, match="must be an http"):
        await client.login()

    assert proxy.calls == []


async def test_a_gateway_may_split_a_header_and_add_a_long_one(server, client):
    links = [("Link", f'<{server.url}?page={page}>; rel="{rel}"') for page, rel in ((1, "first"), (2, "next"))]
    server.on(f"GET {ROOT}/labels?per_page=100", Reply(200, [{"name": "a"}], [*links, ("Set-Cookie", "x" * 20_000)]))
    server.on(f"GET {ROOT}/labels?page=2", Reply(200, [{"name": "b"}]))

    assert await client.reader(REPO).items.label_names() == ("a", "b")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
async def test_administration_trusts_the_same_authorities(private_server, connect, tmp_path, monkeypatch, variable):
    admin = connect(private_server.url, Token("secret-token")).admin
    with pytest.raises(Unavailable, match="SSLError"):
        await admin.token_scopes()
    assert private_server.calls == []

    monkeypatch.setenv(variable, str(tmp_path / "authority.pem"))

    assert await admin.token_scopes() is None
