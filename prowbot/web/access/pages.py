"""Signing in, with GitHub or by a one-time link, and signing out."""

import base64
import hmac
import re
import secrets
from datetime import timedelta
from urllib.parse import urlencode

from aiohttp import web
from sqlalchemy import Connection
from yarl import URL

from prowbot.dashboard import Access, Site, View, Viewer, Visit
from prowbot.dashboard.site import NOWHERE
from prowbot.engine.state.audit import Note, Result, save_notes
from prowbot.github.oauth import OAuth
from prowbot.model.errors import Refused
from prowbot.web.access import links, sessions
from prowbot.web.credentials import CREDENTIALS
from prowbot.web.headers import local_path

CALLBACK = "/oauth/callback"
ATTEMPT = "prowbot_sign_in"  # a cookie with the state, the PKCE verifier and where to go afterwards
ATTEMPT_LIFETIME = timedelta(minutes=10)

_ATTEMPT = re.compile(r"([\w-]+)\.([\w-]+)\.([\w-]+)", re.ASCII)

site = Site(__package__)


@site.page("/login", Access.ANYONE)
async def login(visit: Visit) -> View | web.Response:
    if not (oauth := _oauth(visit)):
        return View("login.html")
    then, home = local_path(visit.request.query.get("next")), visit.services.public_url
    # GitHub sends the browser back to the public address, so the cookie must be set there.
    if visit.request.host != URL(home).host_port_subcomponent and "moved" not in visit.request.query:
        return _redirect(f"{home}/login?{urlencode({'next': then, 'moved': 1})}")

    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    response = _redirect(oauth.authorize_url(state, verifier))
    packed = base64.urlsafe_b64encode(then.encode()).decode().rstrip("=")
    _set_cookie(visit, response, ATTEMPT, f"{state}.{verifier}.{packed}", ATTEMPT_LIFETIME)
    return response


@site.page(CALLBACK, Access.ANYONE)
async def callback(visit: Visit) -> web.Response:
    oauth = _oauth(visit)
    attempt = _ATTEMPT.fullmatch(visit.request.cookies.get(ATTEMPT, ""))
    if not (oauth and attempt and hmac.compare_digest(attempt[1].encode(), visit.text("state").encode())):
        raise web.HTTPBadRequest(text="This sign-in took too long, or began in another browser. Sign in again.")
    if not (code := visit.text("code")):
        raise web.HTTPForbidden(text="GitHub did not sign you in, or you cancelled. Sign in again.")
    try:
        user = await oauth.user_for(code, verifier=attempt[2])
    except Refused as refusal:
        advice = "If it happens again, check the client ID, the client secret and the callback URL."
        raise web.HTTPForbidden(text=f"GitHub turned the sign-in down ({refusal}). {advice}") from None

    token = await visit.services.database.write(lambda connection: _start(connection, visit, user.login, user.id))
    response = _welcome(visit, token, _unpack(attempt[3]))
    response.del_cookie(ATTEMPT)
    return response


@site.page(links.PATH, Access.ANYONE)
async def follow_link(visit: Visit) -> View | web.Response:
    request, secret = visit.request, visit.text("token")
    is_opened = request.headers.get("Sec-Fetch-Mode") == "navigate" and "Sec-Purpose" not in request.headers
    if request.method == "HEAD" or not (is_opened or "confirm" in request.query):
        return View("link.html")  # a preview or a prefetch must not use the link up

    def enter(connection: Connection) -> str | None:
        is_set_up = request.app[CREDENTIALS].settings.has_identity
        return _start(connection, visit, None) if links.use_link(connection, secret, visit.now, is_set_up) else None

    if token := await visit.services.database.write(enter):
        return _welcome(visit, token, request.query.get("next"))
    if visit.viewer.is_operator:
        return _redirect(local_path(request.query.get("next")))
    raise web.HTTPGone(text="This link has been used or has expired. `prowbot admin-link` prints a new one.")


@site.action("/logout", Access.SIGNED_IN)
async def logout(visit: Visit) -> web.Response:
    token = visit.request.cookies[sessions.COOKIE]
    note = Note(subject="sign out", outcome=Result.DONE, detail="on the dashboard", actor=visit.viewer.name)

    def leave(connection: Connection) -> None:
        sessions.end_session(connection, token)
        save_notes(connection, NOWHERE, [note], visit.now)

    await visit.services.database.write(leave)
    response = _redirect("/")
    response.del_cookie(sessions.COOKIE)
    return response


def _oauth(visit: Visit) -> OAuth | None:
    settings = visit.request.app[CREDENTIALS].settings
    if not (settings.github_client_id and settings.github_client_secret):
        return None
    return OAuth(
        web_url=visit.services.github.web_url,
        api_url=settings.github_api_url,
        client_id=settings.github_client_id,
        client_secret=settings.github_client_secret.get_secret_value(),
        callback=visit.services.public_url + CALLBACK,
    )


def _unpack(packed: str) -> str | None:
    try:
        return base64.urlsafe_b64decode(f"{packed}==").decode()
    except ValueError:
        return None


def _start(connection: Connection, visit: Visit, name: str | None, account_id: int | None = None) -> str:
    """Always a new session, in place of any that the browser had."""
    sessions.end_session(connection, visit.request.cookies.get(sessions.COOKIE, ""))
    actor, how = Viewer(login=name, is_operator=name is None).name, "with GitHub" if name else "by a one-time link"
    save_notes(connection, NOWHERE, [Note(subject="sign in", outcome=Result.DONE, detail=how, actor=actor)], visit.now)
    return sessions.start_session(connection, name, visit.now, account_id)


def _welcome(visit: Visit, token: str, then: str | None) -> web.Response:
    response = _redirect(local_path(then))
    _set_cookie(visit, response, sessions.COOKIE, token, sessions.LIFETIME)
    return response


def _redirect(address: str) -> web.Response:
    return web.Response(status=303, headers={"Location": address})


def _set_cookie(visit: Visit, response: web.Response, name: str, value: str, lifetime: timedelta) -> None:
    secure = visit.services.public_url.lower().startswith("https:")
    seconds = int(lifetime.total_seconds())
    response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="Lax", secure=secure)
