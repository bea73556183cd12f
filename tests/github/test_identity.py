import asyncio
from datetime import timedelta

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from prowbot.github import AppKey, Token, credentials
from prowbot.model.errors import Refused, Unavailable
from tests.github.scripted import REPO, ROOT, Reply

LOOK_UP = f"GET {ROOT}/installation"
MINT = "POST /app/installations/1/access_tokens"
READ = f"GET {ROOT}/labels?per_page=100"
NOT_FOUND = Reply(404, {"message": "Not Found"})
REJECTED = Reply(401, {"message": "Bad credentials"})
LABELS = Reply(200, [], {"ETag": '"1"'})


def pem(key):
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()


def minted(token, clock, hours=1):
    return Reply(201, {"token": token, "expires_at": (clock.now() + timedelta(hours=hours)).isoformat()})


def read(app, repo=REPO):
    return app.reader(repo).items.label_names()


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@pytest.fixture
def app(server, connect, clock, key):
    server.on(LOOK_UP, Reply(200, {"id": 1}))
    server.on(MINT, minted("first", clock), minted("second", clock, hours=2))
    server.on(READ, LABELS)
    return connect(server.url, AppKey(7, pem(key)))


async def test_a_users_login_is_asked_once(server, connect):
    server.on("GET /user", Reply(200, {"login": "CI-Robot"}))
    client = connect(server.url, Token("saved-with-a-newline\n"))

    assert await asyncio.gather(client.login(), client.login()) == ["ci-robot", "ci-robot"]
    assert [call.headers["Authorization"] for call in server.calls] == ["Bearer saved-with-a-newline"]


async def test_an_apps_login_is_its_slug_and_is_asked_with_a_jwt(server, app, key, clock):
    server.on("GET /app", Reply(200, {"slug": "Prowbot"}))

    assert await app.login() == "prowbot[bot]"

    token = server.calls[0].headers["Authorization"].removeprefix("Bearer ")
    claims = jwt.decode(token, key.public_key(), ["RS256"], options={"verify_iat": False, "verify_exp": False})
    now = clock.now().timestamp()
    assert claims == {"iss": "7", "iat": now - 60, "exp": now + 540}


async def test_calls_for_one_owner_share_one_token(server, app):
    gadgets = "GET /repos/acme/gadgets/labels?per_page=100"
    server.on(gadgets, LABELS)

    await asyncio.gather(*(read(app) for _ in range(8)), read(app, "acme/gadgets"))

    assert sorted(server.lines) == sorted([LOOK_UP, MINT, gadgets, *[READ] * 8])


async def test_a_token_is_replaced_before_it_expires_and_etags_outlast_it(server, app, clock):
    await read(app)
    clock.advance(timedelta(minutes=56))
    await read(app)

    assert server.lines == [LOOK_UP, MINT, READ, MINT, READ]
    assert server.calls[-1].headers["Authorization"] == "Bearer second"
    assert server.calls[-1].headers["If-None-Match"] == '"1"'


async def test_a_rejected_token_is_replaced_once(server, app):
    server.on(READ, REJECTED)

    with pytest.raises(Unavailable, match="Bad credentials"):
        await read(app)

    assert server.lines == [LOOK_UP, MINT, READ, MINT, READ]


async def test_a_reinstalled_app_recovers(server, app, clock):
    await read(app)
    mint_again = "POST /app/installations/2/access_tokens"
    server.on(READ, REJECTED, LABELS)
    server.on(MINT, NOT_FOUND)
    server.on(LOOK_UP, Reply(200, {"id": 2}))
    server.on(mint_again, minted("reinstalled", clock))

    await read(app)

    assert server.lines[3:] == [READ, MINT, LOOK_UP, mint_again, READ]
    assert server.calls[-1].headers["Authorization"] == "Bearer reinstalled"
    assert "If-None-Match" not in server.calls[-1].headers


async def test_not_being_installed_is_never_taken_for_an_answer(server, app):
    server.on(LOOK_UP, NOT_FOUND)
    reader, writer = app.reader(REPO), app.writer(REPO)

    for call in (reader.people.is_member("alice"), reader.contents.tip("main"), writer.remove_label(1, "lgtm")):
        with pytest.raises(Refused, match="not installed here"):
            await call


async def test_one_installations_rate_limit_spares_another(server, app, clock):
    server.on(READ, Reply(429, {"message": "slow down"}))
    server.on("GET /repos/other/site/installation", Reply(200, {"id": 2}))
    server.on("POST /app/installations/2/access_tokens", minted("other", clock))
    server.on("GET /repos/other/site/labels?per_page=100", Reply(200, [{"name": "bug"}]))

    with pytest.raises(Unavailable):
        await read(app)

    assert await read(app, "other/site") == ("bug",)


@pytest.mark.parametrize(
    "text", ["", "/etc/prowbot/key.pem", pem(ec.generate_private_key(ec.SECP256R1()))], ids=["empty", "path", "ec"]
)
def test_an_unusable_private_key_is_refused_at_once(text):
    with pytest.raises(ValueError, match="RSA key in PEM form"):
        AppKey(7, text)


def test_a_key_written_on_one_line_signs_alike(key, clock):
    assert AppKey(7, pem(key).replace("\n", "\\n")).sign(clock.now()) == AppKey(7, pem(key)).sign(clock.now())


@pytest.mark.parametrize("value", ["", "two\nlines", "\ufeffghp_abc"])
def test_a_token_that_no_header_can_hold_is_refused_at_once(value):
    with pytest.raises(ValueError, match="one line"):
        Token(value)


async def test_a_look_up_that_hangs_holds_up_no_other_repository_of_its_owner(server, app, monkeypatch):
    monkeypatch.setattr(credentials, "LOOK_UP_SECONDS", 0.01)
    released = asyncio.Event()
    server.on("GET /repos/acme/slow/installation", Reply(200, {"id": 1}, after=released))
    slow = asyncio.create_task(app.token_for("acme/slow"))
    await asyncio.sleep(0)

    assert await asyncio.wait_for(app.token_for(REPO), 5) == "first"

    released.set()
    assert await slow == "first"
