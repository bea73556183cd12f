"""Tries to merge a branch's open pull requests in git, a batch at a time, and wakes those whose verdict is new."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

import structlog
from sqlalchemy import Connection, PrimaryKeyConstraint, exists, select
from sqlalchemy.orm import Mapped

from prowbot.api import (
    Effect,
    Effects,
    Emit,
    Event,
    ItemRef,
    Mirror,
    Record,
    Refused,
    Save,
    StartTask,
    State,
    Task,
    TaskContext,
    WorkerPool,
)
from prowbot.db.tables import ItemRow, TaskRow
from prowbot.engine.repos.mirrors import open_mirror
from prowbot.queue import ClaimedTask

NAME = "needs-rebase"
BATCH = 25
TRIALS = WorkerPool("trial merges", size=2)

log = structlog.get_logger()


class Trial(Record, kw_only=True):
    """A pull request's last trial merge. Only the worker writes it."""

    __tablename__ = "trial_merges"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    head_sha: Mapped[str]
    base_ref: Mapped[str]
    base_sha: Mapped[str]
    conflicts: Mapped[bool | None]  # None if git could not tell
    tried_at: Mapped[datetime]


@dataclass(frozen=True, slots=True)
class TryMerges(Task, tag="needs-rebase.try_merges"):
    """It names no commit, so that the last of several does the work of all."""

    repo: str
    branch: str

    pool = TRIALS
    runs_in_shadow = True

    @property
    def lane(self) -> str:
        return self.repo


@dataclass(frozen=True, slots=True)
class TryAllBranches(Task, tag="needs-rebase.try_all_branches"):
    """For pushes whose webhooks never came."""

    pool = TRIALS
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class MergeTried(Event, tag="needs-rebase.merge_tried"):
    pass


@dataclass(frozen=True, slots=True)
class Candidate:
    number: int
    head_sha: str
    was_tried: bool | None  # with this head, on this branch
    conflicted: bool | None


async def try_all(ctx: TaskContext, task: TryAllBranches) -> Effects:
    for repo, branch in await ctx.query(_bases):
        if NAME in ctx.config.plugins_for(repo):
            yield StartTask(TryMerges(repo, branch), background=True)


async def try_merges(ctx: TaskContext, task: TryMerges) -> Effects:
    if await ctx.query(partial(_is_queued_again, task=ctx.claimed)):
        return
    if (task.repo, task.branch) not in await ctx.query(partial(_bases, repo=task.repo)):
        return
    if not ctx.is_background:  # what follows from a push must wait for people's commands
        yield StartTask(task, background=True)
        return

    try:
        # A mirror has one user at a time. With one of our own, no cherry-pick or job waits for us.
        async with open_mirror(ctx.services, task.repo, copy="trials") as mirror:
            effects = await _try_batch(ctx, mirror, task)
    except Refused as refusal:  # the next push or sweep tries again
        log.warning("git cannot look for conflicts", repo=task.repo, cause=str(refusal))
        return
    for effect in effects:
        yield effect


async def _try_batch(ctx: TaskContext, mirror: Mirror, task: TryMerges) -> list[Effect]:
    if not (tip := await mirror.fetch_branch(task.branch)):
        return []
    batch = await ctx.query(partial(_untried, task=task, tip=tip))
    verdicts = {pull: await _conflicts(mirror, tip, pull) for pull in batch}

    again = StartTask(task, background=True)
    has_turned = any(bool(conflicts) != bool(pull.conflicted) for pull, conflicts in verdicts.items())
    if has_turned and await mirror.fetch_branch(task.branch) != tip:
        return [again]

    effects: list[Effect] = [again] if len(batch) == BATCH else []
    for pull, conflicts in verdicts.items():
        ref = ItemRef(task.repo, pull.number)
        trial = Trial(head_sha=pull.head_sha, base_ref=task.branch, base_sha=tip, conflicts=conflicts, tried_at=ctx.now)
        effects.append(Save(trial, ref=ref))
        if not pull.was_tried or conflicts != pull.conflicted:
            effects.append(Emit(ref, MergeTried()))
    return effects


async def _conflicts(mirror: Mirror, tip: str, pull: Candidate) -> bool | None:
    try:
        if not await mirror.has(pull.head_sha):
            await mirror.fetch_pull(pull.number)
        return (await mirror.merge(tip, pull.head_sha)).commit is None
    except Refused as refusal:  # one pull request must not stop the others
        log.warning("git cannot try a merge", head=pull.head_sha, cause=str(refusal))
        return None


def _is_queued_again(connection: Connection, task: ClaimedTask) -> bool:
    later = exists().where(TaskRow.lane == task.lane, TaskRow.id > task.id, TaskRow.payload == task.payload)
    return bool(connection.scalar(select(later)))


def _bases(connection: Connection, repo: str | None = None) -> list[tuple[str, str]]:
    """The repositories and branches that have open pull requests."""
    query = select(ItemRow.repo, ItemRow.base_ref).where(ItemRow.state == State.OPEN.value).distinct()
    rows = connection.execute(query.where(ItemRow.repo == repo) if repo else query)
    return [(row.repo, row.base_ref) for row in rows if row.base_ref]


def _untried(connection: Connection, task: TryMerges, tip: str) -> list[Candidate]:
    """New heads first, then those that have waited longest, so that a busy branch starves none."""
    was_tried = (Trial.head_sha == ItemRow.head_sha) & (Trial.base_ref == ItemRow.base_ref)
    query = (
        select(ItemRow.number, ItemRow.head_sha, was_tried.label("was_tried"), Trial.conflicts.label("conflicted"))
        .outerjoin(Trial, (Trial.repo == ItemRow.repo) & (Trial.number == ItemRow.number))
        .where(ItemRow.repo == task.repo, ItemRow.state == State.OPEN.value, ItemRow.base_ref == task.branch)
        .where(was_tried.is_not(True) | (Trial.base_sha != tip))
        .order_by(was_tried.is_(True), Trial.tried_at, ItemRow.number)
        .limit(BATCH)
    )
    return [Candidate(**row._asdict()) for row in connection.execute(query)]
