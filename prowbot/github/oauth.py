"""Signs dashboard visitors in with GitHub's OAuth flow. Their token is used once, to ask who they are."""

import base64
import hashlib
from dataclasses import dataclass, field
from urllib.parse import urlencode

import aiohttp

from prowbot.github.http_client import HEADERS, TIMEOUT_SECONDS, USER_AGENT
from prowbot.github.messages import dig, parse
from prowbot.github.payloads import User
from prowbot.model.errors import Refused, Unavailable


@dataclass(frozen=True, slots=True, kw_only=True)
class OAuth:
    web_url: str
    api_url: str
    client_id: str
    client_secret: str = field(repr=False)
    callback: str

    def authorize_url(self, state: str, verifier: str) -> str:
        """Return the address of GitHub's consent page. The request uses PKCE and asks for no scope."""
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        query = {
            "client_id": self.client_id,
            "redirect_uri": self.callback,
            "state": state,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        return f"{self.web_url}/login/oauth/authorize?{urlencode(query)}"

    async def user_for(self, code: str, verifier: str) -> User:
        """Exchange the callback's code for a token, and return that token's user."""
        form = {
            "client_id": self.client_id,
            "client_secret": self.client_secret,
            "redirect_uri": self.callback,
            "code": code,
            "code_verifier": verifier,
        }
        headers = {"Accept": "application/json", "User-Agent": USER_AGENT}
        timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
        async with aiohttp.ClientSession(headers=headers, timeout=timeout, trust_env=True) as client:
            grant = await _fetch_json(client, f"{self.web_url}/login/oauth/access_token", form=form)
            if not (token := dig(grant, "access_token")):
                raise Refused(str(dig(grant, "error") or "no token"), 401)
            user = await _fetch_json(
                client, f"{self.api_url}/user", headers=HEADERS | {"Authorization": f"Bearer {token}"}
            )
        return parse(User, user, "GitHub's answer to GET /user")


async def _fetch_json(
    client: aiohttp.ClientSession, url: str, form: dict[str, str] | None = None, headers: dict[str, str] | None = None
) -> object:
    method = "POST" if form else "GET"
    try:
        async with client.request(method, url, data=form, headers=headers, allow_redirects=False) as response:
            if response.status >= 500:
                raise Unavailable(f"GitHub answered {url} with status {response.status}")
            if response.status != 200:
                raise Refused(f"status {response.status}", response.status)
            return await response.json()
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise Unavailable(f"no answer from {url}: {type(error).__name__}") from None
