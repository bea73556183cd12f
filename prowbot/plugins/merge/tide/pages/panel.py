"""On a pull request's page: its place in the queue or, once the queue has merged it, the proof."""

from functools import partial

from sqlalchemy import func, select, tuple_

from prowbot.dashboard import PageRequest, View
from prowbot.db.records import load_records
from prowbot.db.tables import AuditRow
from prowbot.model.items import Item, State
from prowbot.plugins.merge.merging.candidates import Candidate, Place, Stage, Turn
from prowbot.plugins.merge.tide.pages.declaration import Branch, pages
from prowbot.plugins.merge.tide.pools import load_pool


@pages.panel(order=10)
async def queue_panel(request: PageRequest, item: Item) -> View | None:
    for candidate in await request.query(partial(load_records, model=Candidate, ref=item.ref)):
        branch = Branch.of(request, candidate.repo, candidate.base_ref)
        if item.state is State.MERGED:
            return await _proof(request, item, branch)
        if candidate.place is not Place.GONE:
            return await _place(request, candidate, branch)
    return None


async def _place(request: PageRequest, candidate: Candidate, branch: Branch) -> View:
    before = select(func.count()).select_from(Candidate)
    before = before.filter_by(place=Place.QUEUED, repo=branch.repo, base_ref=branch.name)
    before = before.where(tuple_(Candidate.priority, Candidate.number) < (candidate.priority, candidate.number))
    pool, ahead = await request.query(lambda db: (load_pool(db, branch.repo, branch.name), db.scalar(before)))
    return View("place.html", branch=branch, candidate=candidate, pool=pool, ahead=ahead)


async def _proof(request: PageRequest, item: Item, branch: Branch) -> View | None:
    """None for one that a person has merged."""
    turns = await request.query(partial(load_records, model=Turn, ref=item.ref))
    if not (turns and turns[0].stage is Stage.MERGED):
        return None
    query = select(AuditRow.at, AuditRow.detail).filter_by(repo=branch.repo, number=item.ref.number, subject="merging")
    decision = await request.query(lambda connection: connection.execute(query.order_by(AuditRow.id.desc())).first())
    return View("proof.html", branch=branch, commit=turns[0].merge_sha, decision=decision)
