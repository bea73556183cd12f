"""An admin stops and restarts the merges into a branch. The gate reads the row, so a pause holds as it commits."""

from dataclasses import asdict

from aiohttp import web
from sqlalchemy import Connection, delete, select

from prowbot.dashboard import Done, Visit
from prowbot.dashboard.visit import REPO
from prowbot.db.statements import upsert
from prowbot.engine.errands import Tell
from prowbot.model.items import ItemRef, State
from prowbot.plugins.blockers.blocker import Kind
from prowbot.plugins.blockers.standing import Standing, tagged
from prowbot.plugins.ci.runs import NO_ITEM
from prowbot.plugins.merging.halts import Pause
from prowbot.plugins.tide.errands import Reconsider
from prowbot.plugins.tide.pages.declaration import Branch, site
from prowbot.plugins.tide.sweep import CheckHalts


@site.action(f"/queue/{REPO}/pause")
async def pause(visit: Visit) -> Done:
    branch = Branch.of(visit, visit.repo, visit.text("branch"))
    if not branch.has_queue:
        raise web.HTTPConflict(text=f"{branch.repo} has no merge queue, so there is nothing to pause.")
    if not (reason := visit.text("reason")):
        raise web.HTTPBadRequest(text="Give a reason. It is shown on each pull request that has to wait.")
    row = Pause(repo=branch.repo, branch=branch.name, by=visit.viewer.name, reason=reason, at=visit.now)
    return Done(
        f"pause merging into {branch.name}: {reason}",
        f"Merging into {branch.name} is paused.",
        ItemRef(branch.repo, NO_ITEM),
        record=lambda connection: upsert(connection, Pause, [asdict(row)]),
        tasks=[CheckHalts(branch.repo).task()],
        then=branch.link,
    )


@site.action(f"/queue/{REPO}/resume")
async def resume(visit: Visit) -> Done:
    branch = Branch.of(visit, visit.repo, visit.text("branch"))

    # `CheckHalts` passes over those that something else blocks too, and they would go on naming the pause.
    query = select(Standing.number).filter_by(repo=branch.repo, state=State.OPEN).where(tagged("blocker", Kind.HALTED))
    naming_it = await visit.query(lambda connection: connection.scalars(query).all())
    reminders = [Tell(ItemRef(branch.repo, number), Reconsider()).task() for number in naming_it]

    def lift(connection: Connection) -> None:
        if not connection.execute(delete(Pause).filter_by(repo=branch.repo, branch=branch.name)).rowcount:
            raise web.HTTPConflict(text=f"Merging into {branch.name} is not paused.")

    return Done(
        f"resume merging into {branch.name}",
        f"The pause of {branch.name} is lifted.",
        ItemRef(branch.repo, NO_ITEM),
        record=lift,
        tasks=[*reminders, CheckHalts(branch.repo).task()],
        then=branch.link,
    )
