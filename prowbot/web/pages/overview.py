"""The first page: what needs attention, and how the work and the bot are doing."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache, partial

from sqlalchemy import Connection, Executable, bindparam, func, select

from prowbot.dashboard import Access, Nav, PageRequest, Pages, View
from prowbot.db.tables import AuditRow, DeliveryRow, TaskRow
from prowbot.engine.state.audit import AuditResult
from prowbot.model.items import State
from prowbot.plugins.merge.blockers.blocker import BlockerKind
from prowbot.plugins.merge.blockers.summary import READY, PullSummary, blocked_by
from prowbot.web.pages.alerts import own_alerts
from prowbot.web.pages.audit import notes_for
from prowbot.web.pages.scanning import AnyRow, scan

MAX_PULLS = 2_000
MAX_EVENTS_AN_HOUR = 1_000
RECENT = 7
HOUR = timedelta(hours=1)
SETTLED = timedelta(minutes=1)  # after its end, an hour gains no more events

_URGENCY = ("bad", "warn", "info")
_TALK = ("issue_comment", "pull_request_review", "pull_request_review_comment")
_SERIES = (("Comments", "info"), ("Pulls", "merged"), ("Other", "idle"))

pages = Pages(__package__)
pages.alert_source(own_alerts)


@pages.page("/", Access.ANYONE, Nav("Overview", "home", "Work", 10))
async def overview(request: PageRequest) -> View:
    reports = await asyncio.gather(
        *(alert_source(request) for each in request.all_pages for alert_source in each.alert_sources)
    )
    alerts = sorted((each for report in reports for each in report), key=lambda each: _URGENCY.index(each.tone))
    pulls = await request.query(partial(_open_pulls, request))
    blocked = [(kind, pulls[kind]) for kind in BlockerKind if pulls[kind]]
    hours, events_capped = await _events_by_hour(request)
    asked = notes_for(request).where(AuditRow.outcome.not_in([AuditResult.PLANNED.value, AuditResult.WITHHELD.value]))
    recent = await request.query(lambda connection: scan(connection, asked, [AuditRow.id], size=RECENT))
    is_admin = request.viewer.is_admin
    return View(
        "overview.html",
        alerts=alerts,
        open=pulls["open"],
        ready=pulls[READY],
        more_pulls="+" if pulls["counted"] == MAX_PULLS else "",
        blocked=sorted(blocked, key=lambda pair: -pair[1]),
        series=_SERIES,
        hours=hours,
        events=sum(sum(values) for _, values in hours),
        more_events="+" if events_capped else "",
        recent=recent.rows,
        pools=await request.query(_pools) if is_admin else [],
        budgets=request.services.github.budgets() if is_admin else {},
    )


def _open_pulls(request: PageRequest, connection: Connection) -> dict[str, int]:
    """How many of the latest there are in all, and with each kind of blocker."""
    kinds = [str(kind) for kind in (READY, *BlockerKind)]
    flags = [blocked_by(kind).label(kind) for kind in kinds]
    query = select(request.visible(PullSummary.repo).label("seen"), *flags).where(PullSummary.state == State.OPEN)
    latest = query.order_by(PullSummary.updated_at.desc()).limit(MAX_PULLS).subquery()
    seen = latest.c.seen
    counts = [func.count().filter(latest.c[kind], seen) for kind in kinds]
    row = connection.execute(select(func.count(), func.count().filter(seen), *counts).select_from(latest)).one()
    return dict(zip(["counted", "open", *kinds], row, strict=True))


async def _events_by_hour(request: PageRequest) -> tuple[list[tuple[str, list[int]]], bool]:
    """The last day's, and whether an hour had more than were counted."""
    counted = request.services.cache.derived
    this_hour = request.now.replace(minute=0, second=0, microsecond=0)
    columns = []
    for start in (this_hour - back * HOUR for back in reversed(range(24))):
        if (by_repo := counted.get(("events", start))) is None:
            by_repo = await request.query(partial(_count_events, start=start))
            if start + HOUR + SETTLED < request.now:
                counted["events", start] = by_repo
        seen = [row for row in by_repo if request.may_see(row.repo)]
        total, talk, pulls = (sum(row[column] for row in seen) for column in (1, 2, 3))
        columns.append((f"{start:%a %H:%M} UTC", [talk, pulls, total - talk - pulls]))
    return columns, any(sum(values) == MAX_EVENTS_AN_HOUR for _, values in columns)


def _count_events(connection: Connection, start: datetime) -> Sequence[AnyRow]:
    return connection.execute(_counting_events(), {"start": start, "end": start + HOUR}).all()


@cache
def _counting_events() -> Executable:
    """The query is built once, because a page can run it 24 times."""
    during = (DeliveryRow.received_at >= bindparam("start")) & (DeliveryRow.received_at < bindparam("end"))
    hour = select(DeliveryRow.repo, DeliveryRow.event).where(during).limit(MAX_EVENTS_AN_HOUR).subquery()
    kinds = func.count().filter(hour.c.event.in_(_TALK)), func.count().filter(hour.c.event == "pull_request")
    return select(hour.c.repo, func.count(), *kinds).group_by(hour.c.repo)


def _pools(connection: Connection) -> Sequence[AnyRow]:
    query = select(
        TaskRow.pool,
        func.count().label("tasks"),
        func.count(TaskRow.owner).label("running"),
        func.count(TaskRow.error).label("failing"),
        func.min(TaskRow.created_at).label("oldest"),
    )
    return connection.execute(query.group_by(TaskRow.pool).order_by(TaskRow.pool)).all()
