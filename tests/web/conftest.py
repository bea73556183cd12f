import hmac
import io
import uuid

import aiohttp
import pytest


class Client:
    def __init__(self, bot):
        self._bot = bot

    def headers(self, body, event="issue_comment", secret=None):
        signature = hmac.digest((secret or self._bot.github.webhook_secret).encode(), body, "sha256").hex()
        return {
            "Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": f"sha256={signature}",
        }

    async def post(self, body, headers=None, **signing):
        """Signed as GitHub would, but for `headers`, in which None leaves one out. Returns the status and the text."""
        merged = self.headers(body, **signing) | (headers or {})
        sent = {name: value for name, value in merged.items() if value is not None}
        async with aiohttp.request("POST", f"{self._bot.app.url}/hook", data=io.BytesIO(body), headers=sent) as answer:
            return answer.status, await answer.text()

    async def get(self, path):
        async with aiohttp.request("GET", self._bot.app.url + path) as answer:
            return answer.status, await answer.text()


@pytest.fixture
def client(bot):
    return Client(bot)


@pytest.fixture
async def hold(github, pull, bob):
    """The body of a webhook, yet to be delivered, in which bob says /hold."""
    with github.holding_webhooks() as held:
        await bob.comment(pull, "/hold für später 🎉 a+b=c&d 100%")
    return held[0].body
