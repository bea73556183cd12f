"""A run's log, whole or a piece at a time, and its artifacts."""

import asyncio
from contextlib import suppress
from functools import partial
from urllib.parse import quote

from aiohttp import web

from prowbot.api import Access, PageRequest
from prowbot.engine.tasks.retention import retention
from prowbot.plugins.jobs.ci.pages.access import may_download, run_of
from prowbot.plugins.jobs.ci.pages.colours import Painted, paint
from prowbot.plugins.jobs.ci.pages.declaration import RUN, pages
from prowbot.plugins.jobs.ci.runs import Run
from prowbot.runners.output import list_artifacts, read_file
from prowbot.runners.output.excerpts import Excerpt, Place, read_before, read_from

_INERT = {"Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads"}


@pages.page(RUN + "/log", Access.ANYONE)
async def log(request: PageRequest) -> web.StreamResponse:
    run = await run_of(request)
    if has_expired(request, run):
        raise web.HTTPGone(text=f"A log is kept for {retention(request.config).logs.days} days, and this run is older.")
    return await _stream(request, run, "", {"Content-Type": "text/plain; charset=utf-8"})


@pages.page(RUN + "/lines", Access.ANYONE)
async def lines(request: PageRequest) -> dict[str, object]:
    """What log.js polls. The run is read before its log, so nothing can follow an answer that says `ended`."""
    run = await run_of(request)
    excerpt, painted = await excerpt_for(request, run)
    return {
        "html": painted.html,
        "pen": painted.pen,
        "next": str(excerpt.end),
        "more": excerpt.has_later,
        "attempt": excerpt.attempt,
        "ended": run.state.is_final,
    }


@pages.page(RUN + "/artifacts/{path:[^\\x00]+}", Access.ANYONE)
async def artifact(request: PageRequest) -> web.StreamResponse:
    """Always a download: a job's own HTML must never run as a page of ours."""
    run, path = await run_of(request), request.http.match_info["path"]
    if path not in await list_artifacts(request.services.database, run.run):
        raise web.HTTPNotFound(text="This run has no such artifact.")
    if not await may_download(request, run):
        raise web.HTTPForbidden(text="This run may have had secrets. Sign in with write access to get its artifacts.")
    disposition = f"attachment; filename*=UTF-8''{quote(path.rpartition('/')[2], safe='')}"
    headers = {"Content-Type": "application/octet-stream", "Content-Disposition": disposition}
    return await _stream(request, run, path, headers)


def has_expired(request: PageRequest, run: Run) -> bool:
    return run.ended_at is not None and run.ended_at < request.now - retention(request.config).logs


async def excerpt_for(request: PageRequest, run: Run) -> tuple[Excerpt, Painted]:
    """The part of the log that `from` or `until` names, or else its end."""
    if start := _place(request, "from"):
        excerpt = await request.query(partial(read_from, run_id=run.run, start=start))
    else:
        excerpt = await request.query(partial(read_before, run_id=run.run, end=_place(request, "until")))
    return excerpt, await asyncio.to_thread(paint, excerpt.lines, request.text("pen"))


def _place(request: PageRequest, name: str) -> Place | None:
    try:
        return Place.parse(text) if (text := request.text(name)) else None
    except ValueError:
        raise web.HTTPBadRequest(text=f"“{name}” must be a place in the log, such as 1-0.") from None


async def _stream(request: PageRequest, run: Run, path: str, headers: dict[str, str]) -> web.StreamResponse:
    response = web.StreamResponse(headers=_INERT | headers)
    if request.http.method == "HEAD":  # aiohttp would send a body all the same
        return response
    with suppress(ConnectionError):  # the reader has left
        await response.prepare(request.http)
        async for chunk in read_file(request.services.database, run.run, path):
            await response.write(chunk)
    return response
