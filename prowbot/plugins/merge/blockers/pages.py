"""The list of pull requests, and the page that says why one has not merged."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict

from aiohttp import web
from sqlalchemy import Connection, func, select

from prowbot.dashboard import Access, Alert, Nav, PageRequest, Pages, View
from prowbot.dashboard.rendering import render
from prowbot.dashboard.request import ITEM
from prowbot.db.tables import ItemRow
from prowbot.engine.events.pending import count_dead_letters
from prowbot.engine.state.item_state import REMOVED
from prowbot.model.items import State
from prowbot.model.markdown import count
from prowbot.plugins.merge.blockers.blocker import Kind
from prowbot.plugins.merge.blockers.search import Found, search
from prowbot.plugins.merge.blockers.standing import READY, Standing, tagged
from prowbot.plugins.merge.blockers.timeline import timeline

pages = Pages(__package__)


@pages.page("/pulls", Access.ANYONE, Nav("Pull requests", "pull", "Work", 20))
async def pulls(request: PageRequest) -> View:
    choices = [(READY, "Nothing"), *((kind, kind.caption) for kind in Kind)]
    return View("pulls.html", found=await search(request), blocker_choices=choices)


@pages.page(f"/pulls/{ITEM}", Access.ANYONE)
async def pull(request: PageRequest) -> View:
    found = await _find(request)
    makers = [(order, each.package, panel) for each in request.all_pages for order, panel in each.panels]
    makers = sorted(makers, key=lambda maker: maker[0]) if found.item.is_pull else []
    views = await asyncio.gather(*(panel(request, found.item) for _, _, panel in makers))
    panels = [render(package, view, request) for (_, package, _), view in zip(makers, views, strict=True) if view]
    moments = await timeline(request, found.item.ref)
    return View("pull.html", item=found.item, blockers=found.blockers, panels=panels, moments=moments)


@pages.page("/api/v1/pulls", Access.ANYONE)
async def pulls_as_json(request: PageRequest) -> dict[str, object]:
    return (await search(request)).as_json(_as_json)


@pages.page(f"/api/v1/pulls/{ITEM}", Access.ANYONE)
async def pull_as_json(request: PageRequest) -> dict[str, object]:
    found = await _find(request)
    if not found.item.is_pull:
        raise web.HTTPNotFound(text="That is an issue, not a pull request.")
    return _as_json(found)


@pages.alert_source
async def awaiting_me(request: PageRequest) -> Sequence[Alert]:
    if not request.viewer.login:
        return []
    query = select(func.count()).where(
        Standing.state == State.OPEN, tagged("awaits", request.viewer.login), request.visible(Standing.repo)
    )
    waiting = await request.query(lambda connection: connection.scalar(query))
    text = f"Your review or approval is wanted on {count(waiting or 0, 'pull request')}."
    return [Alert(text, "/pulls?view=waiting", "info")] if waiting else []


async def _find(request: PageRequest) -> Found:
    ref = request.ref
    query = select(ItemRow.state_json, ItemRow.state, Standing.labels, Standing.blockers)
    query = query.where(ItemRow.repo == ref.repo, ItemRow.number == ref.number)
    query = query.outerjoin(Standing, (Standing.repo == ItemRow.repo) & (Standing.number == ItemRow.number))

    def load(connection: Connection) -> Found:
        if not (row := connection.execute(query).first()):
            raise web.HTTPNotFound(text=f"The bot has not heard of {ref} yet. Any command there makes it known.")
        if row.state == REMOVED:
            raise web.HTTPNotFound(text=f"{ref} was deleted, or transferred to another repository.")
        return Found.of(row).with_troubles(count_dead_letters(connection, ref))

    return await request.query(load)


def _as_json(found: Found) -> dict[str, object]:
    item, pull = found.item, found.item.pull
    return {
        "repo": item.ref.repo,
        "number": item.ref.number,
        "title": item.title,
        "author": item.author,
        "state": item.state,
        "url": item.url,
        "base": pull and pull.base_ref,
        "head_sha": pull and pull.head_sha,
        "labels": sorted(item.labels),
        "updated_at": item.updated_at,
        "blockers": [asdict(blocker) for blocker in found.blockers],
    }
