"""Signing in with the stand-in: a page on which one picks a person, and the exchange of its code for a token."""

import base64
import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape

from aiohttp import web
from yarl import URL

from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account

CODE_LIFE = timedelta(minutes=10)

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · simulated GitHub</title>
<style>
:root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }}
body {{ max-width: 22rem; margin: 12vh auto; padding: 0 1rem }}
a {{ display: block; margin: .5rem 0; padding: .5rem 1rem; border: 1px solid #8888; border-radius: 6px }}
</style>
<h1>Simulated GitHub</h1>
<p>Choose who to sign in as.</p>
{links}
</html>"""


@dataclass(frozen=True)
class _Grant:
    account: Account
    redirect_uri: str
    challenge: str
    expires_at: datetime


class OAuthServer:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._grants: dict[str, _Grant] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/login/oauth/authorize", self._authorize),
            web.post("/login/oauth/access_token", self._exchange),
            web.get("/favicon.ico", _no_icon),
        ]

    async def _authorize(self, request: web.Request) -> web.Response:
        """`login` picks the person at once, where GitHub only suggests them."""
        query = request.query
        if query.get("client_id") != self._hub.client_id:
            raise web.HTTPNotFound(text="There is no application with this client_id.")
        if "redirect_uri" not in query or ("code_challenge" in query and query.get("code_challenge_method") != "S256"):
            raise web.HTTPBadRequest(text="Give a redirect_uri, and S256 as the method of any code_challenge.")
        if not (account := self._hub.accounts.get(query.get("login", "").lower())):
            return self._choice(request.rel_url)

        code = secrets.token_hex(10)
        expires_at = self._hub.now() + CODE_LIFE
        self._grants[code] = _Grant(account, query["redirect_uri"], query.get("code_challenge", ""), expires_at)
        raise web.HTTPFound(URL(query["redirect_uri"]).update_query(code=code, state=query.get("state", "")))

    def _choice(self, here: URL) -> web.Response:
        people = [each for each in self._hub.accounts.values() if each.type == "User" and each is not self._hub.bot]
        links = [f'<a href="{escape(str(here.update_query(login=p.login)))}">{escape(p.login)}</a>' for p in people]
        return web.Response(text=_PAGE.format(links="\n".join(links)), content_type="text/html")

    async def _exchange(self, request: web.Request) -> web.Response:
        """As on GitHub, a refusal has the status 200."""
        form = {name: str(value) for name, value in (await request.post()).items()}
        if (form.get("client_id"), form.get("client_secret")) != (self._hub.client_id, self._hub.client_secret):
            return web.json_response({"error": "incorrect_client_credentials"})
        grant = self._grants.pop(form.get("code", ""), None)
        if not grant or grant.expires_at <= self._hub.now():
            return web.json_response({"error": "bad_verification_code"})
        if form.get("redirect_uri", grant.redirect_uri) != grant.redirect_uri:
            return web.json_response({"error": "redirect_uri_mismatch"})
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        if grant.challenge and grant.challenge != base64.urlsafe_b64encode(digest).rstrip(b"=").decode():
            return web.json_response({"error": "invalid_grant"})

        token = f"ghu_{secrets.token_hex(18)}"
        self._hub.user_tokens[token] = grant.account
        return web.json_response({"access_token": token, "token_type": "bearer", "scope": ""})


async def _no_icon(request: web.Request) -> web.Response:
    return web.Response(status=204)
