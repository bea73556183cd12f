"""The flows that start in a browser: signing in with OAuth, and creating an App from a manifest."""

import base64
import hashlib
import json
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape

from aiohttp import web
from yarl import URL

from prowbot.simulator.github import apps
from prowbot.simulator.github.credentials import App
from prowbot.simulator.github.hub import API_PREFIX, Hub
from prowbot.simulator.github.records import Account, Json

OAUTH_CODE_LIFE = timedelta(minutes=10)

_SIGN_IN_PAGE = """<!doctype html>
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

MANIFEST_CODE_LIFE = timedelta(hours=1)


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
        """Sign in as the `login` parameter at once. The real GitHub uses it only as a suggestion."""
        query = request.query
        if query.get("client_id") != self._hub.client_id:
            raise web.HTTPNotFound(text="There is no application with this client_id.")
        if "redirect_uri" not in query or ("code_challenge" in query and query.get("code_challenge_method") != "S256"):
            raise web.HTTPBadRequest(text="Give a redirect_uri, and S256 as the method of any code_challenge.")
        if not (account := self._hub.accounts.get(query.get("login", "").lower())):
            return self._choice(request.rel_url)

        code = secrets.token_hex(10)
        expires_at = self._hub.now() + OAUTH_CODE_LIFE
        self._grants[code] = _Grant(account, query["redirect_uri"], query.get("code_challenge", ""), expires_at)
        raise web.HTTPFound(URL(query["redirect_uri"]).update_query(code=code, state=query.get("state", "")))

    def _choice(self, here: URL) -> web.Response:
        people = [each for each in self._hub.accounts.values() if each.type == "User" and each is not self._hub.bot]
        links = [f'<a href="{escape(str(here.update_query(login=p.login)))}">{escape(p.login)}</a>' for p in people]
        return web.Response(text=_SIGN_IN_PAGE.format(links="\n".join(links)), content_type="text/html")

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


class ManifestServer:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._codes: dict[str, tuple[Json, str, datetime]] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/settings/apps/new", self._offer),
            web.post("/organizations/{org}/settings/apps/new", self._offer),
            web.post(API_PREFIX + "/app-manifests/{code}/conversions", self._convert),
            web.get("/apps/{slug}/installations/new", self._install),
        ]

    async def _offer(self, http: web.Request) -> web.Response:
        manifest = json.loads(str((await http.post())["manifest"]))
        code = secrets.token_hex(20)
        self._codes[code] = manifest, http.match_info.get("org", ""), self._hub.now() + MANIFEST_CODE_LIFE
        back = URL(manifest["redirect_url"]).with_query(code=code, state=http.query.get("state", ""))
        return _page("Create GitHub App", str(back))

    async def _convert(self, http: web.Request) -> web.Response:
        hub = self._hub
        manifest, owner, expires_at = self._codes.pop(http.match_info["code"], ({}, "", hub.now()))
        if expires_at <= hub.now():
            return web.json_response({"message": "Not Found"}, status=404)

        slug = manifest["name"].lower()
        app = hub.app = App(hub.new_id(), slug, hub.sign_up(f"{slug}[bot]"), manifest=manifest, is_installed=False)
        app.private_to = hub.ensure_org(owner) if owner and not manifest.get("public") else None
        answer = apps.own_app_json(hub) | {
            "pem": app.private_key,
            "webhook_secret": hub.webhooks.secret,
            "client_id": hub.client_id,
            "client_secret": hub.client_secret,
        }
        return web.json_response(answer, status=201)

    async def _install(self, http: web.Request) -> web.Response:
        """Install the App on every organisation that may have it. Unlike GitHub, ask for no confirmation."""
        app = self._hub.app
        if not app or app.slug != http.match_info["slug"]:
            raise web.HTTPNotFound
        app.is_installed = True
        return _page("Return", app.manifest.get("setup_url", "/"))


def _page(text: str, link: str) -> web.Response:
    html = f'<!doctype html><title>Simulated GitHub</title><link rel="icon" href="data:,"><a href="{escape(link)}">'
    return web.Response(text=f"{html}{text}</a>", content_type="text/html")
