"""Finds the pull requests that a page's parameters ask for."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from aiohttp import web
from sqlalchemy import ColumnElement, Row, select

from prowbot.dashboard import Listing, PageRequest
from prowbot.db.statements import contains_text
from prowbot.db.tables import DeadLetterRow, ItemRow
from prowbot.engine.state.item_state import ItemState
from prowbot.model.items import Item, State
from prowbot.model.stored import from_json
from prowbot.plugins.merge.blockers.blocker import Blocker, Kind
from prowbot.plugins.merge.blockers.checks import troubles
from prowbot.plugins.merge.blockers.standing import READY, Standing, blocked_by, read_blockers, tagged

MAX_WORDS = 8


@dataclass(frozen=True, slots=True)
class Found:
    state: ItemState
    item: Item
    blockers: tuple[Blocker, ...]

    @classmethod
    def of(cls, row: Row[*tuple[Any, ...]]) -> "Found":
        state: ItemState = from_json(row.state_json, ItemState)
        item = state.snapshot.item
        if row.labels is not None:
            item = replace(item, labels=frozenset(row.labels))
        return cls(state, item, read_blockers(row.blockers or "[]"))

    def with_troubles(self, dead_letters: int) -> "Found":
        """These may be the very reason that the rules have not run, so the row cannot be trusted for them."""
        if self.item.state is not State.OPEN:
            return self
        others = [blocker for blocker in self.blockers if blocker.kind is not Kind.STUCK]
        return replace(self, blockers=(*troubles(tuple(self.state.retries), dead_letters), *others))

    @property
    def kinds(self) -> list[Kind]:
        return list(dict.fromkeys(blocker.kind for blocker in self.blockers))


async def search(request: PageRequest) -> Listing[Found]:
    state = select(ItemRow.state_json).where(ItemRow.repo == Standing.repo, ItemRow.number == Standing.number)
    query = select(state.scalar_subquery().label("state_json"), Standing.labels, Standing.blockers)
    ordered = query.where(*_conditions(request)).order_by(Standing.updated_at.desc(), Standing.number.desc())
    page = await request.listing(ordered, Found.of)
    dead = await request.query(lambda connection: connection.scalars(select(DeadLetterRow.lane)).all())
    letters = Counter(lane.partition(" ")[0] for lane in dead)
    return replace(page, rows=[found.with_troubles(letters[str(found.item.ref)]) for found in page.rows])


def _conditions(request: PageRequest) -> Iterator[ColumnElement[bool]]:
    if (state := request.choice("state", [*State, "all"], State.OPEN)) != "all":
        yield Standing.state == State(state)
    if author := request.text("author"):
        yield Standing.author == author.lower().removeprefix("@")
    if label := request.text("label"):
        yield tagged("label", label)
    if blocker := request.choice("blocker", [*Kind, READY]):
        yield blocked_by(blocker)
    for word in request.text("q").lower().split()[:MAX_WORDS]:
        in_title = contains_text(Standing.title, word)
        yield in_title | (Standing.number == int(word.lstrip("#"))) if re.fullmatch("#?[0-9]{1,10}", word) else in_title
    if view := request.choice("view", ["mine", "waiting"]):
        if not (login := request.viewer.login):
            raise web.HTTPUnauthorized(text="Sign in with GitHub, so that we know which ones are yours.")
        yield Standing.author == login if view == "mine" else tagged("awaits", login)
    yield Standing.repo == repo if (repo := request.repo_filter()) else request.visible(Standing.repo)
