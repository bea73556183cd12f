"""What stands between the bot and GitHub in a company's network."""

import ssl
from base64 import b64encode

import pytest
import trustme

from prowbot.github import Token
from prowbot.model.errors import Unavailable
from tests.github.scripted import Reply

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
