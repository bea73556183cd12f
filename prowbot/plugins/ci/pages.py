"""A run's page, log and artifacts. Its random id is the key, and GitHub shows that only to a repository's readers."""

from contextlib import suppress
from functools import cache, partial
from urllib.parse import quote

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from prowbot.dashboard import Access, Site, Visit
from prowbot.db.records import load_records
from prowbot.engine.services import Services
from prowbot.model.errors import Unavailable
from prowbot.model.items import ItemRef
from prowbot.plugins.ci.runs import KEEP_OUTPUT, NO_ITEM, Run, find_run
from prowbot.runners.output import list_artifacts, read_file

site = Site(__package__)
_RUN = "/runs/{run:[0-9a-f-]{36}}"

MAX_HISTORY = 500
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex",
    "Cache-Control": "no-store",
}


@cache
def _template() -> Template:
    loader = PackageLoader("prowbot.plugins.ci", "")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("run.html")


@site.page(_RUN, Access.ANYONE)
async def page(visit: Visit) -> web.StreamResponse:
    services, request = visit.services, visit.request
    run = await _run(services, request)
    ref = ItemRef(run.repo, run.number)
    history = [] if run.number == NO_ITEM else await services.database.read(partial(load_records, model=Run, ref=ref))
    html = _template().render(
        run=run,
        expired=_has_expired(services, run),
        days_kept=KEEP_OUTPUT.days,
        pull_url=f"{services.github.web_url}/{run.repo}/pull/{run.number}",
        artifacts=await list_artifacts(services.database, run.run),
        history=sorted(history, key=lambda each: -each.sequence)[:MAX_HISTORY],
    )
    return web.Response(text=html, content_type="text/html", headers=_HEADERS)


@site.page(_RUN + "/log", Access.ANYONE)
async def log(visit: Visit) -> web.StreamResponse:
    services, request = visit.services, visit.request
    run = await _run(services, request)
    if _has_expired(services, run):
        raise web.HTTPGone(text=f"A log is kept for {KEEP_OUTPUT.days} days, and this run is older.")
    return await _stream(services, request, run, "", {"Content-Type": "text/plain; charset=utf-8"})


@site.page(_RUN + "/artifacts/{path:[^\\x00]+}", Access.ANYONE)
async def artifact(visit: Visit) -> web.StreamResponse:
    """Always a download: a job's own HTML must never run as a page of ours."""
    services, request = visit.services, visit.request
    run, path = await _run(services, request), request.match_info["path"]
    if path not in await list_artifacts(services.database, run.run):
        raise web.HTTPNotFound(text="This run has no such artifact.")
    disposition = f"attachment; filename*=UTF-8''{quote(path.rpartition('/')[2], safe='')}"
    headers = {"Content-Type": "application/octet-stream", "Content-Disposition": disposition}
    return await _stream(services, request, run, path, headers)


async def _run(services: Services, request: web.Request) -> Run:
    try:
        run = await services.database.read(partial(find_run, run=request.match_info["run"]))
    except Unavailable:
        raise web.HTTPServiceUnavailable(text="The database does not answer. Try again in a moment.") from None
    if run is None:
        raise web.HTTPNotFound(text="There is no such run.")
    return run


def _has_expired(services: Services, run: Run) -> bool:
    return run.ended_at is not None and run.ended_at < services.clock.now() - KEEP_OUTPUT


async def _stream(
    services: Services, request: web.Request, run: Run, path: str, headers: dict[str, str]
) -> web.StreamResponse:
    response = web.StreamResponse(headers=_HEADERS | headers)
    if request.method == "HEAD":  # aiohttp would send a body all the same
        return response
    with suppress(ConnectionError):  # the reader has left
        await response.prepare(request)
        async for chunk in read_file(services.database, run.run, path):
            await response.write(chunk)
    return response
