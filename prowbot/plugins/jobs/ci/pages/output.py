"""A run's log, whole or a piece at a time, and its artifacts."""

import asyncio
from contextlib import suppress
from functools import partial
from urllib.parse import quote

from aiohttp import web

from prowbot.dashboard import Access, Visit
from prowbot.engine.tasks.retention import retention
from prowbot.plugins.jobs.ci.pages.access import may_download, run_of
from prowbot.plugins.jobs.ci.pages.colours import Painted, paint
from prowbot.plugins.jobs.ci.pages.declaration import RUN, site
from prowbot.plugins.jobs.ci.runs import Run
from prowbot.runners.output import list_artifacts, read_file
from prowbot.runners.output.excerpts import Excerpt, Place, read_before, read_from

_INERT = {"Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads"}


@site.page(RUN + "/log", Access.ANYONE)
async def log(visit: Visit) -> web.StreamResponse:
    run = await run_of(visit)
    if has_expired(visit, run):
        raise web.HTTPGone(text=f"A log is kept for {retention(visit.config).logs.days} days, and this run is older.")
    return await _stream(visit, run, "", {"Content-Type": "text/plain; charset=utf-8"})


@site.page(RUN + "/lines", Access.ANYONE)
async def lines(visit: Visit) -> dict[str, object]:
    """What log.js polls. The run is read before its log, so nothing can follow an answer that says `ended`."""
    run = await run_of(visit)
    excerpt, painted = await excerpt_for(visit, run)
    return {
        "html": painted.html,
        "pen": painted.pen,
        "next": str(excerpt.end),
        "more": excerpt.has_later,
        "attempt": excerpt.attempt,
        "ended": run.state.is_final,
    }


@site.page(RUN + "/artifacts/{path:[^\\x00]+}", Access.ANYONE)
async def artifact(visit: Visit) -> web.StreamResponse:
    """Always a download: a job's own HTML must never run as a page of ours."""
    run, path = await run_of(visit), visit.request.match_info["path"]
    if path not in await list_artifacts(visit.services.database, run.run):
        raise web.HTTPNotFound(text="This run has no such artifact.")
    if not await may_download(visit, run):
        raise web.HTTPForbidden(text="This run may have had secrets. Sign in with write access to get its artifacts.")
    disposition = f"attachment; filename*=UTF-8''{quote(path.rpartition('/')[2], safe='')}"
    headers = {"Content-Type": "application/octet-stream", "Content-Disposition": disposition}
    return await _stream(visit, run, path, headers)


def has_expired(visit: Visit, run: Run) -> bool:
    return run.ended_at is not None and run.ended_at < visit.now - retention(visit.config).logs


async def excerpt_for(visit: Visit, run: Run) -> tuple[Excerpt, Painted]:
    """The part of the log that `from` or `until` names, or else its end."""
    if start := _place(visit, "from"):
        excerpt = await visit.query(partial(read_from, run_id=run.run, start=start))
    else:
        excerpt = await visit.query(partial(read_before, run_id=run.run, end=_place(visit, "until")))
    return excerpt, await asyncio.to_thread(paint, excerpt.lines, visit.text("pen"))


def _place(visit: Visit, name: str) -> Place | None:
    try:
        return Place.parse(text) if (text := visit.text(name)) else None
    except ValueError:
        raise web.HTTPBadRequest(text=f"“{name}” must be a place in the log, such as 1-0.") from None


async def _stream(visit: Visit, run: Run, path: str, headers: dict[str, str]) -> web.StreamResponse:
    response = web.StreamResponse(headers=_INERT | headers)
    if visit.request.method == "HEAD":  # aiohttp would send a body all the same
        return response
    with suppress(ConnectionError):  # the reader has left
        await response.prepare(visit.request)
        async for chunk in read_file(visit.services.database, run.run, path):
            await response.write(chunk)
    return response
