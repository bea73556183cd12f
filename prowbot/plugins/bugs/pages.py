"""Which pull requests' bugs are not valid, and why. Like the comment, it shows the stored case and never the bug."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Row, case, func, select

from prowbot.api import Access, Alert, Item, Nav, PageRequest, Pages, State, View
from prowbot.db.records import load_records
from prowbot.db.tables import ItemRow
from prowbot.model.markdown import count
from prowbot.model.stored import from_json
from prowbot.plugins.bugs.case import Case, CaseRow, Condition
from prowbot.plugins.bugs.rules import Standing

MAX_COUNTED = 2_000

pages = Pages(__package__)

# A row that was saved before it had that column goes by its standing.
_CONDITION = case(
    (CaseRow.condition.is_not(None), CaseRow.condition),
    (CaseRow.standing == Standing.VALID, Condition.VALID.value),
    (CaseRow.standing.is_not(None), Condition.INVALID.value),
    (CaseRow.bug.is_not(None), Condition.PENDING.value),
)


@dataclass(frozen=True, slots=True)
class Found:
    repo: str
    number: int
    title: str
    changed_at: datetime
    case: Case

    @classmethod
    def of(cls, row: Row[*tuple[Any, ...]]) -> "Found":
        return cls(row.repo, row.number, row.title or "", row.changed_at, from_json(row.data, Case))


@pages.page("/bugs", Access.ANYONE, Nav("Bugs", "bug", "Work", 50))
async def bugs(request: PageRequest) -> View:
    title = select(ItemRow.title).where(ItemRow.repo == CaseRow.repo, ItemRow.number == CaseRow.number)
    query = select(CaseRow.__table__, title.scalar_subquery().label("title")).where(CaseRow.state == State.OPEN)
    state = request.choice("state", list(Condition))
    query = query.where(_CONDITION.in_([state] if state else [each for each in Condition if each != Condition.VALID]))
    query = query.where(CaseRow.repo == repo if (repo := request.repo_filter()) else request.visible(CaseRow.repo))
    if bug := request.text("bug"):
        query = query.where(CaseRow.bug == bug)
    found = await request.listing(query.order_by(CaseRow.changed_at.desc(), CaseRow.number.desc()), Found.of)
    is_on = any("bugzilla" in request.config.plugins_for(scope) for scope in request.config.scopes)
    return View("bugs.html", found=found, is_on=is_on)


@pages.panel(order=40)
async def panel(request: PageRequest, item: Item) -> View | None:
    for row in await request.query(partial(load_records, model=CaseRow, ref=item.ref)):
        if row.case.condition:
            return View("panel.html", case=row.case)
    return None


@pages.alert_source
async def not_valid(request: PageRequest) -> Sequence[Alert]:
    some = select(_CONDITION.label("condition")).where(
        CaseRow.state == State.OPEN,
        _CONDITION.in_([Condition.TROUBLE, Condition.INVALID]),
        request.visible(CaseRow.repo),
    )
    condition = some.limit(MAX_COUNTED).subquery().c.condition
    query = select(condition, func.count()).group_by(condition).order_by(condition.desc())
    counts = await request.query(lambda connection: connection.execute(query).all())
    least = "at least " if sum(number for _, number in counts) == MAX_COUNTED else ""

    alerts = []
    for state, number in counts:
        pulls, link = f"{least}{count(number, 'open pull request')}", f"/bugs?state={state}"
        if state == Condition.TROUBLE:
            alerts.append(Alert(f"The bug could not be checked on {pulls}.", link, "bad"))
        else:
            alerts.append(Alert(f"The bug is not valid on {pulls}.", link))
    return alerts
