"""An admin stops and restarts the merges into a branch. The gate reads the row, so a pause holds as it commits."""

from dataclasses import asdict

from aiohttp import web
from sqlalchemy import Connection, delete

from prowbot.dashboard import ActionResult, PageRequest
from prowbot.dashboard.request import REPO
from prowbot.db.statements import upsert
from prowbot.model.items import ItemRef
from prowbot.plugins.jobs.ci.runs import NO_ITEM
from prowbot.plugins.merge.merging.halts import Pause
from prowbot.plugins.merge.tide.pages.declaration import Branch, pages
from prowbot.plugins.merge.tide.sweep import CheckHalts


@pages.action(f"/queue/{REPO}/pause")
async def pause(request: PageRequest) -> ActionResult:
    branch = Branch.of(request, request.repo, request.text("branch"))
    if not branch.has_queue:
        raise web.HTTPConflict(text=f"{branch.repo} has no merge queue, so there is nothing to pause.")
    if not (reason := request.text("reason")):
        raise web.HTTPBadRequest(text="Give a reason. It is shown on each pull request that has to wait.")
    row = Pause(repo=branch.repo, branch=branch.name, by=request.viewer.name, reason=reason, at=request.now)
    return ActionResult(
        f"pause merging into {branch.name}: {reason}",
        f"Merging into {branch.name} is paused.",
        ItemRef(branch.repo, NO_ITEM),
        record=lambda connection: upsert(connection, Pause, [asdict(row)]),
        tasks=[CheckHalts(branch.repo).queued()],
        then=branch.link,
    )


@pages.action(f"/queue/{REPO}/resume")
async def resume(request: PageRequest) -> ActionResult:
    branch = Branch.of(request, request.repo, request.text("branch"))

    def lift(connection: Connection) -> None:
        if not connection.execute(delete(Pause).filter_by(repo=branch.repo, branch=branch.name)).rowcount:
            raise web.HTTPConflict(text=f"Merging into {branch.name} is not paused.")

    return ActionResult(
        f"resume merging into {branch.name}",
        f"The pause of {branch.name} is lifted.",
        ItemRef(branch.repo, NO_ITEM),
        record=lift,
        tasks=[CheckHalts(branch.repo).queued()],
        then=branch.link,
    )
