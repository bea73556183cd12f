"""Serves the sites' routes: who is asking, whether they may, and the answer in the dashboard's frame."""

import hmac
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import quote, unquote

from aiohttp import web
from pydantic_core import to_json
from sqlalchemy import Connection

from prowbot.dashboard import Access, Done, Site, View, Viewer, Visit
from prowbot.dashboard.rendering import STATIC, render
from prowbot.dashboard.site import Answer, Route
from prowbot.engine.runtime import Live
from prowbot.engine.services import Services
from prowbot.engine.state.audit import Note, Result, save_notes
from prowbot.model.errors import Refused, Unavailable, Unreadable
from prowbot.queue import Runner, store
from prowbot.web.former_names import present_address
from prowbot.web.headers import local_path, protect

MAX_FORM = 256 << 10
FLASH = "prowbot_flash"

Admit = Callable[[Services, web.Request], Awaitable[Viewer]]


class Frame:
    def __init__(self, live: Live, runner: Runner, sites: Sequence[Site], admit: Admit) -> None:
        self._live = live
        self._runner = runner
        self._sites = sites
        self._admit = admit
        listed = [(route.nav, route) for site in sites for route in site.routes if route.nav]
        self._menu = [route for _, route in sorted(listed, key=lambda pair: pair[0].order)]

    def install(self, application: web.Application) -> None:
        """Last, as it answers every path that nothing else has."""
        application.on_response_prepare.append(partial(protect, self._live))
        application.router.add_static("/static", STATIC)
        for site in self._sites:
            for route in site.routes:
                add = application.router.add_get if route.method == "GET" else application.router.add_post
                add(route.path, partial(self._serve, site, route))
        missing = Route("GET", "/{path:(?!hook$).*}", Access.ANYONE, _no_such_page)
        application.router.add_get(missing.path, partial(self._serve, Site(__package__), missing))

    async def _serve(self, site: Site, route: Route, request: web.Request) -> web.StreamResponse:
        visit = Visit(request, Viewer(), self._live.services, self._live, self._sites)
        try:
            visit = replace(visit, viewer=await self._admit(visit.services, request))
            _check_access(route, visit.viewer)
            if route.method == "GET" and (address := await present_address(route, visit)):
                return web.Response(status=302, headers={"Location": address})  # not 301: a namesake may take the name
            if route.method == "POST":
                visit = replace(visit, form=await _signed_form(visit))
            return await self._respond(site, visit, await route.handle(visit))
        except web.HTTPError as error:
            return self._error(visit, error.status, error.text or error.reason)
        except (Unavailable, Refused, Unreadable) as error:
            cause = f": {error}" if visit.viewer.is_admin else ""
            return self._error(visit, 503, f"The database or GitHub does not answer{cause}. Try again in a moment.")

    async def _respond(self, site: Site, visit: Visit, answer: Answer) -> web.StreamResponse:
        if isinstance(answer, web.StreamResponse):
            return answer
        if isinstance(answer, View):
            return self._page(site.package, visit, answer)
        if isinstance(answer, Done):
            return await self._carry_out(visit, answer)
        return _json(answer)

    def _page(self, package: str, visit: Visit, view: View, status: int = 200) -> web.Response:
        flash = unquote(visit.request.cookies.get(FLASH, "").encode(errors="replace"))
        menu = [
            route
            for route in self._menu
            if _may_use(route, visit.viewer) and route.nav and route.nav.when(visit.config)
        ]
        banners = [site.banner for site in self._sites if site.banner]
        html = render(package, view, visit, menu=menu, flash=flash, banners=banners)
        response = web.Response(text=html, content_type="text/html", status=status)
        if flash:
            response.del_cookie(FLASH)
        return response

    def _error(self, visit: Visit, status: int, message: str) -> web.Response:
        if visit.request.path.startswith("/api/"):
            return _json({"error": message}, status)
        view = View("error.html", status=status, message=message, back=local_path(visit.form.get("next")))
        return self._page("prowbot.dashboard", visit, view, status)

    async def _carry_out(self, visit: Visit, done: Done) -> web.Response:
        note = Note(subject=done.subject, outcome=Result.DONE, detail="on the dashboard", actor=visit.viewer.name)

        def commit(connection: Connection) -> None:
            save_notes(connection, done.ref, [note], visit.now)
            if done.record:
                done.record(connection)
            store.enqueue(connection, done.tasks, visit.now)

        await visit.services.database.write(commit)
        self._runner.wake_all()
        response = web.Response(status=303, headers={"Location": done.then or local_path(visit.form.get("next"))})
        if done.message:
            response.set_cookie(FLASH, quote(done.message[:500]), max_age=30, httponly=True, samesite="Lax")
        return response


async def _no_such_page(visit: Visit) -> View:
    raise visit.not_found()


def _may_use(route: Route, viewer: Viewer) -> bool:
    return route.access is Access.ANYONE or (viewer.is_admin if route.access is Access.ADMIN else viewer.is_signed_in)


def _check_access(route: Route, viewer: Viewer) -> None:
    if not viewer.is_signed_in and (route.method == "POST" or not _may_use(route, viewer)):
        raise web.HTTPUnauthorized(text="Sign in for this.")
    if not _may_use(route, viewer):
        raise web.HTTPForbidden(text="This is for admins, whom “dashboard.admins” in prowbot.yaml names.")


async def _signed_form(visit: Visit) -> dict[str, str]:
    request = visit.request
    if request.content_length is None or request.content_length > MAX_FORM:
        raise web.HTTPBadRequest(text=f"A form must state its size, which may be up to {MAX_FORM >> 10} KiB.")
    try:
        form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="This form is wrongly encoded.") from None
    if not hmac.compare_digest(form.get("csrf", "").encode(errors="replace"), visit.viewer.csrf.encode()):
        raise web.HTTPForbidden(text="This form is out of date, so nothing was done. Load its page again.")
    return form


def _json(data: Mapping[str, object], status: int = 200) -> web.Response:
    return web.Response(body=to_json(data), content_type="application/json", status=status)
