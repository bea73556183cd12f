"""The simulator by itself: a plain HTTP client and a receiver of webhooks take the bot's place."""

import hmac
import json

import aiohttp
import pytest
from aiohttp import test_utils, web


class Receiver:
    def __init__(self, secret):
        self.secret = secret
        self.status = 202
        self.events = []
        self.payloads = []

    async def receive(self, request):
        body = await request.read()
        signature = hmac.digest(self.secret.encode(), body, "sha256").hex()
        if request.headers["X-Hub-Signature-256"] != f"sha256={signature}":
            return web.Response(status=403)

        payload = json.loads(body)
        self.events.append((request.headers["X-GitHub-Event"], payload.get("action")))
        self.payloads.append(payload)
        return web.Response(status=self.status)

    async def idle(self):
        pass


@pytest.fixture
def repo(github):
    return github.create_repo("acme/widget", files={"README.md": "one\ntwo\n", "api/types.py": "v1\n"})


@pytest.fixture
def alice(github, repo):
    person = github.person("alice")
    repo.add_member(person, "write")
    return person


@pytest.fixture
async def api(github, repo):
    """A client whose relative URLs start at the repository."""
    headers = {"Authorization": f"token {github.token}"}
    async with aiohttp.ClientSession(f"{github.api_url}/repos/{repo.full_name}/", headers=headers) as session:
        yield session


@pytest.fixture
def read(api):
    async def read(url):
        async with api.get(url, raise_for_status=True) as response:
            return await response.json()

    return read


@pytest.fixture
async def receiver(github):
    receiver = Receiver(github.webhook_secret)
    application = web.Application()
    application.router.add_post("/hook", receiver.receive)
    async with test_utils.TestServer(application) as server:
        receiver.url = str(server.make_url("/hook"))
        github.connect(receiver.url, receiver.idle)
        yield receiver
