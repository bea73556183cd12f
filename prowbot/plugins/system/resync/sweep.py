"""One repository's sweep: lists what has changed since its cursor, and starts a visit where something differs."""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

import structlog
from sqlalchemy import Connection, exists, select

from prowbot.db.tables import ItemRow
from prowbot.engine.plugin.facts import COLLABORATORS_AGE, collaborators_key
from prowbot.engine.shadow.options import our_logins
from prowbot.engine.state.item_state import open_pulls
from prowbot.engine.state.served import served_since
from prowbot.engine.tasks.task import Errand, Harmless, Start, Tell, Tiding, Tidings, Workshop
from prowbot.github.session import PAGE_SIZE
from prowbot.model.accounts import Collaborators
from prowbot.model.errors import Refused, Unavailable
from prowbot.model.items import ItemRef, State, TextKind
from prowbot.model.stored import from_json, to_json
from prowbot.plugins.merge.blockers.standing import Standing
from prowbot.plugins.merge.merging.options import TIDE
from prowbot.plugins.system.resync.branches import find_missed_postsubmits, moved_unheard, read_tips
from prowbot.plugins.system.resync.choosing import Window, choose
from prowbot.plugins.system.resync.cursors import Cursor, load_cursor
from prowbot.plugins.system.resync.visits import RESYNCS, RunRules, Visit

MAX_VISITS = 50
MAX_ADOPTIONS = 10  # of pull requests on which nothing has happened
OVERLAP = timedelta(minutes=1)  # for lists that lag, and a clock that is ahead of GitHub's

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class SweepRepo(Harmless, Errand, tag="resync.sweep_repo"):
    crew = RESYNCS

    repo: str
    first_since: datetime  # where its cursor starts, if it has none

    @property
    def lane(self) -> str:
        return self.repo


async def sweep_repo(shop: Workshop, errand: SweepRepo) -> Tidings:
    repo = errand.repo
    switched_on = await shop.query(partial(served_since, repo=repo))
    if not switched_on:
        return
    cursor = await shop.query(partial(load_cursor, repo=repo))
    cursor = cursor or Cursor(since=errand.first_since, swept_at=errand.first_since)
    if (step := cursor.swept_at - shop.now) > timedelta(0):  # the clock has been set back
        cursor = replace(cursor, since=(cursor.since - step).replace(microsecond=0), swept_at=shop.now)
    try:
        tidings = await _sweep(shop, repo, replace(cursor, since=max(cursor.since, switched_on)))
    except Unavailable as outage:
        log.info("the resync waits for its next turn", repo=repo, cause=str(outage))
        tidings = [cursor.kept_for(repo)]
    except Refused as refusal:
        log.warning("cannot resync", repo=repo, cause=str(refusal))
        tidings = []
    for tiding in tidings:
        yield tiding


async def _sweep(shop: Workshop, repo: str, cursor: Cursor) -> list[Tiding]:
    began = shop.now
    window = await _read_window(shop, repo, cursor.since)
    ours = our_logins(shop.config, await shop.services.github.login())
    chosen = await shop.query(partial(choose, window=window, our_logins=ours))
    visits = _joined(from_json(cursor.waiting, list[Visit]), chosen)
    strangers = await _strangers(shop, repo) if cursor.listed_for != shop.config.version else []
    strangers = [ref for ref in strangers if all(ref != visit.ref for visit in visits)]
    tips = await read_tips(shop, repo)

    woken = strangers[:MAX_ADOPTIONS] + await shop.query(partial(_without_standing, repo=repo))
    for branch in await moved_unheard(shop, repo, cursor.tips, tips, cursor.swept_at - OVERLAP):
        woken += await shop.query(partial(open_pulls, repo=repo, base=branch))
    people = await _collaborators_digest(shop, repo) if tips else None
    if people and people != await shop.services.cache.kept(f"swept people {repo}", str):
        await shop.tell_now(*(Tell(ref, RunRules()) for ref in await shop.query(partial(open_pulls, repo=repo))))
        await shop.services.cache.keep(f"swept people {repo}", str, people)

    moved = Cursor(
        since=max(cursor.since, (began - OVERLAP).replace(microsecond=0)) if window.items else cursor.since,
        swept_at=began,
        tips=tips,
        waiting=to_json(visits[MAX_VISITS:], list[Visit]),
        listed_for=shop.config.version if len(strangers) <= MAX_ADOPTIONS else "",
    )
    return [
        *(Start(visit, background=True) for visit in visits[:MAX_VISITS]),
        *(Tell(ref, RunRules()) for ref in dict.fromkeys(woken)),
        *find_missed_postsubmits(shop.config, repo),
        moved.kept_for(repo),
    ]


async def _read_window(shop: Workshop, repo: str, since: datetime) -> Window:
    recent = shop.services.github.reader(repo, background=True).recent
    items = {item.ref: item for item in await recent.items(since)}
    comments = await recent.comments(since, TextKind.COMMENT) if items else []
    if any(item.is_pull for item in items.values()):
        comments += await recent.comments(since, TextKind.CODE_COMMENT)
        items |= {pull.ref: pull for pull in await recent.pulls(since)}
    return Window(since, list(items.values()), comments)


async def _collaborators_digest(shop: Workshop, repo: str) -> str | None:
    """Renew the stored list of collaborators, if the rules use one, and return its digest.

    A list of one page costs a conditional request at each sweep. A longer one is read hourly.
    """
    cache, key = shop.services.cache, collaborators_key(repo)
    if not (known := await cache.kept(key, Collaborators)):
        return None
    read = shop.services.github.reader(repo, background=True).people.collaborators
    max_age = OVERLAP if len(known.logins) < PAGE_SIZE else COLLABORATORS_AGE
    people = await cache.recent(key, Collaborators, read, max_age)
    return hashlib.sha256(repr(sorted(people.logins.items())).encode()).hexdigest()


def _joined(waiting: list[Visit], chosen: list[Visit]) -> list[Visit]:
    """Join the two lists, with mere probes last. An item that is chosen again keeps its place and earlier window."""
    visits = {visit.ref: visit for visit in waiting}
    for visit in chosen:
        earlier = visits.setdefault(visit.ref, visit)
        if replace(visit, since=earlier.since, is_new=earlier.is_new) != earlier:
            visits[visit.ref] = replace(earlier, only_for=(), needs_probe=False)
    return sorted(visits.values(), key=lambda visit: visit.needs_probe and not visit.only_for)


async def _strangers(shop: Workshop, repo: str) -> list[ItemRef]:
    """The open pull requests that the merge queue covers, and that we do not know."""
    queries = shop.config.options(TIDE, repo).queries_for(repo)
    if not queries:
        return []
    pulls = await shop.services.github.reader(repo, background=True).recent.open_pulls()
    known = set(await shop.query(partial(open_pulls, repo=repo)))
    bases = {item.ref: item.pull.base_ref for item in pulls if item.pull and item.ref not in known}
    return [ref for ref, base in bases.items() if any(query.covers_branch(base) for query in queries)]


def _without_standing(connection: Connection, repo: str) -> list[ItemRef]:
    has_standing = exists().where(Standing.repo == ItemRow.repo, Standing.number == ItemRow.number)
    is_open_pull = (ItemRow.repo == repo, ItemRow.state == State.OPEN.value, ItemRow.base_ref.is_not(None))
    query = select(ItemRow.number).where(*is_open_pull, ~has_standing).limit(MAX_VISITS)
    return [ItemRef(repo, number) for number in connection.scalars(query)]
