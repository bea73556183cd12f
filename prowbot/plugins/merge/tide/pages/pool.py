"""One branch's pool: what it is doing, its order, what blocks the rest, and its history."""

from collections.abc import Collection
from functools import partial
from typing import Any, TypeVar

from aiohttp import web
from sqlalchemy import ColumnElement, Connection, Select, func, select

from prowbot.dashboard import Access, Listing, PageRequest, View
from prowbot.dashboard.paging import PAGE_SIZE
from prowbot.dashboard.request import REPO
from prowbot.db.records import Record
from prowbot.db.tables import ItemRow
from prowbot.plugins.jobs.ci.pages.access import visible_runs
from prowbot.plugins.jobs.ci.runs import Run, newest
from prowbot.plugins.merge.blockers.search import Found
from prowbot.plugins.merge.blockers.standing import Standing
from prowbot.plugins.merge.merging.candidates import Candidate, Place
from prowbot.plugins.merge.merging.halts import load_pause
from prowbot.plugins.merge.tide.pages.declaration import Branch, pages
from prowbot.plugins.merge.tide.pools import PoolEntry, Trial, in_order, load_pool

R = TypeVar("R", bound=Record)

PREVIEW = 10  # rows of each list, where all three are shown
MAX_RUNS = 500

_WAITING = (Place.HALTED, Place.CHECKING, Place.BLOCKED)


@pages.page(f"/queue/{REPO}/{{branch:.+}}", Access.ANYONE)
async def pool_page(request: PageRequest) -> View:
    branch = Branch.of(request, request.repo, request.http.match_info["branch"])
    repo, name = branch.repo, branch.name
    view = request.choice("view", ["order", "blocked", "history"])
    pool, pause, counts = await request.query(
        lambda db: (load_pool(db, repo, name), load_pause(db, repo, name), _count_places(db, branch))
    )

    async def part(wanted: str, model: type[R], query: Select[*tuple[Any, ...]]) -> Listing[R]:
        if view == wanted:
            return await request.listing(query, lambda row: model(**row._asdict()))
        rows = (
            [] if view else await request.query(lambda connection: connection.execute(query.limit(PREVIEW + 1)).all())
        )
        more = request.link(view=wanted) if len(rows) > PREVIEW else None
        return Listing([model(**row._asdict()) for row in rows[:PREVIEW]], previous=None, next=more)

    past = select(PoolEntry).filter_by(repo=repo, branch=name).order_by(PoolEntry.id.desc())
    nearest_first = in_order(repo, name, *_WAITING).order_by(None)
    nearest_first = nearest_first.order_by(Candidate.place.desc(), Candidate.priority, Candidate.number)
    order = await part("order", Candidate, in_order(repo, name, Place.QUEUED))
    blocked = await part("blocked", Candidate, nearest_first)
    history = await part("history", PoolEntry, past)
    if not (branch.has_queue or view or pause or counts or history.rows):
        raise web.HTTPNotFound(text=f"{repo} has no merge queue, because no query under “tide” covers it.")

    numbers = {candidate.number for candidate in (*order.rows, *blocked.rows)}
    numbers |= {member.number for member in pool.trial.members} if pool.trial else set()
    past_runs = await _runs(request, Run.run.in_([run for entry in history.rows for run in entry.runs][:MAX_RUNS]))
    return View(
        "pool.html",
        branch=branch,
        view=view,
        pool=pool,
        pause=pause,
        counts=counts,
        order=order,
        first_place=max(request.number("page", 1) - 1, 0) * PAGE_SIZE + 1 if view else 1,
        blocked=blocked,
        history=history,
        pulls=await request.query(partial(_load_pulls, repo=repo, numbers=numbers)),
        trial_runs=await _runs_of(request, branch, pool.trial) if pool.trial else [],
        past_runs={run.run: run for run in past_runs},
    )


def _count_places(connection: Connection, branch: Branch) -> dict[Place, int]:
    query = select(Candidate.place, func.count()).filter_by(repo=branch.repo, base_ref=branch.name)
    query = query.where(Candidate.place.in_([Place.QUEUED, *_WAITING])).group_by(Candidate.place)
    return dict(connection.execute(query).all())


def _load_pulls(connection: Connection, repo: str, numbers: Collection[int]) -> dict[int, Found]:
    query = select(ItemRow.number, ItemRow.state_json, Standing.labels, Standing.blockers)
    query = query.outerjoin(Standing, (Standing.repo == ItemRow.repo) & (Standing.number == ItemRow.number))
    rows = connection.execute(query.where(ItemRow.repo == repo, ItemRow.number.in_(numbers)))
    return {row.number: Found.of(row) for row in rows}


async def _runs_of(request: PageRequest, branch: Branch, trial: Trial) -> list[Run]:
    if trial.runs:
        return await _runs(request, Run.run.in_(trial.runs))
    member = trial.members[0]
    own = await _runs(request, (Run.repo == branch.repo) & (Run.number == member.number) & Run.job.in_(trial.jobs))
    on_base = [run for run in own if run.base_sha == trial.base_sha]
    return list(newest(on_base, member.head_sha).values())


async def _runs(request: PageRequest, condition: ColumnElement[bool]) -> list[Run]:
    query = select(Run).where(condition, await visible_runs(request))
    rows = await request.query(lambda connection: connection.execute(query).all())
    return sorted((Run(**row._asdict()) for row in rows), key=lambda run: run.job)
