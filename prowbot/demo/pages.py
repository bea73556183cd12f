"""The demo's own routes. Only the demo hands them to the server."""

from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web

from prowbot.dashboard import Access, Nav, PageRequest, Pages, View
from prowbot.dashboard.pages import Handler, HandlerResult
from prowbot.demo import actions
from prowbot.demo.project import BUG_STATUSES, RELEASES, ROLES, Project
from prowbot.demo.timeline import timeline
from prowbot.simulator import Thread
from prowbot.web.access.sessions import COOKIE, start_session

BANNER = "Simulated: the bot is real, but GitHub, Bugzilla and the people are not. Nothing leaves this machine."
LOOPBACK = ("127.0.0.1", "localhost")
THREAD = "/conversation/{number:[0-9]{1,10}}"


def demo_pages(project: Project) -> Pages:
    def local(handle: Callable[[Project, PageRequest], Awaitable[HandlerResult]]) -> Handler:
        """Another site could point its own name at loopback, and so come in as the operator."""

        async def checked(request: PageRequest) -> HandlerResult:
            if request.http.host.partition(":")[0] not in LOOPBACK:
                raise web.HTTPForbidden(text="The demo answers only at 127.0.0.1 or localhost.")
            return await handle(project, request)

        return checked

    pages = Pages(__package__, banner=BANNER)
    pages.page("/demo", Access.ANYONE)(local(_enter))
    pages.page("/demo/github/{path:.*}", Access.ANYONE)(local(_from_github))
    pages.page("/demo/bugzilla/{path:.*}", Access.ANYONE)(local(_from_bugzilla))
    pages.page("/conversation", Access.ANYONE, Nav("Conversation", "chat", "Work", 5))(local(_threads))
    pages.page(THREAD, Access.ANYONE)(local(_thread))
    pages.action(THREAD, Access.SIGNED_IN)(local(actions.act))
    pages.action("/conversation/bug", Access.SIGNED_IN)(local(actions.edit_bug))
    pages.action("/conversation/clock", Access.SIGNED_IN)(local(actions.move_clock))
    return pages


async def _enter(project: Project, request: PageRequest) -> web.Response:
    response = _go_to(None)
    if not request.viewer.is_operator:
        token = await request.services.database.write(partial(start_session, login=None, now=request.now))
        response.set_cookie(COOKIE, token, httponly=True, samesite="Lax")
    return response


async def _from_github(project: Project, request: PageRequest) -> web.Response:
    address = f"{request.services.github.web_url}/{request.http.match_info['path']}/".replace("/pull/", "/issues/")
    named = (each for each in project.repo.threads if address.startswith(f"{each.url}/".replace("/pull/", "/issues/")))
    return _go_to(next(named, None))


async def _from_bugzilla(project: Project, request: PageRequest) -> web.Response:
    number = request.number("id")
    naming = (each for each in project.repo.threads if any(bug.id == number for bug in project.bugs_of(each)))
    return _go_to(next(naming, None), "#bugs")


def _go_to(thread: Thread | None, anchor: str = "") -> web.Response:
    place = f"/conversation/{thread.number}{anchor}" if thread else "/conversation"
    return web.Response(status=303, headers={"Location": place})


async def _threads(project: Project, request: PageRequest) -> View:
    return View("threads.html", threads=project.repo.threads[::-1], roles=ROLES, jumps=actions.JUMPS)


async def _thread(project: Project, request: PageRequest) -> View:
    thread = actions.thread_of(project, request)
    return View(
        "thread.html",
        thread=thread,
        repo=project.repo.full_name,
        entries=timeline(thread, project.github.bot_login),
        colours={name: colour for name, (colour, _) in project.repo.label_looks.items()},
        bot=project.github.bot_login,
        statuses=list(project.repo.statuses(thread.head_sha).values()) if thread.is_pull else [],
        suggestions=project.suggestions.get(thread.number, []),
        speaker=request.choice("as", ROLES, "alice"),
        roles=ROLES,
        bugs=project.bugs_of(thread),
        bug_statuses=BUG_STATUSES,
        releases=RELEASES,
        jumps=actions.JUMPS,
    )
