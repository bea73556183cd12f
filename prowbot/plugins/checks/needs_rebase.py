"""Sets `needs-rebase` on pull requests that conflict with their base branch, whichever of the two has moved."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog
from sqlalchemy import PrimaryKeyConstraint, select
from sqlalchemy.orm import Mapped

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    BlockingLabel,
    Config,
    Context,
    Effect,
    Effects,
    Emit,
    Event,
    Mirror,
    OpenPull,
    Plugin,
    PushWebhook,
    Record,
    Refused,
    Reopened,
    Save,
    SetComment,
    StartTask,
    Task,
    TaskContext,
    WorkerPool,
    markdown,
)

NAME = "needs-rebase"
BATCH = 25
SWEEP_PERIOD = timedelta(hours=1)
TRIALS = WorkerPool("trial merges", size=2)

log = structlog.get_logger()

plugin = Plugin(NAME, __doc__, replaces=(NAME,))
LABEL = plugin.label(
    "needs-rebase",
    color="e11d21",
    description="Conflicts with its base branch.",
    blocks="It conflicts with its base branch.",
    remedy="Rebase it and push.",
    kind="conflict",
)
blocking_label = BlockingLabel(plugin, LABEL)


class Trial(Record, kw_only=True):
    """A pull request's last trial merge, which only the worker writes."""

    __tablename__ = "trial_merges"
    __table_args__ = (PrimaryKeyConstraint("repo", "number"),)

    head_sha: Mapped[str]
    base_ref: Mapped[str]
    base_sha: Mapped[str]
    conflicts: Mapped[bool | None]  # None if git could not tell
    tried_at: Mapped[datetime]

    def is_of(self, head_sha: str, base_ref: str) -> bool:
        return (self.head_sha, self.base_ref) == (head_sha, base_ref)


@dataclass(frozen=True, slots=True)
class TryMerges(Task, tag="needs-rebase.try_merges"):
    """Try merging each open pull request of a branch. If several of these are queued, only the last works."""

    repo: str
    branch: str

    pool = TRIALS
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class TryAllBranches(Task, tag="needs-rebase.try_all_branches"):
    """Try every branch, periodically, to catch pushes whose webhooks never came."""

    pool = TRIALS
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class MergeTried(Event, tag="needs-rebase.merge_tried"):
    """A trial merge of the pull request has a new result."""


@plugin.after_push
def try_after_push(config: Config, push: PushWebhook) -> Task | None:
    return TryMerges(push.repo, push.branch) if push.tip and not push.is_tag else None


plugin.repeat(TryAllBranches(), lambda config: SWEEP_PERIOD)
plugin.wake_on(MergeTried)


@plugin.listen(Reopened, on=OPEN_PULL_REQUESTS)
async def catch_up(ctx: Context, event: Reopened) -> Effects:
    yield StartTask(TryMerges(ctx.repo, ctx.pull.base_ref), background=True)


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def update_label(ctx: Context) -> Effects:
    """Set the label from the trial merge of this head and base. If there is none yet, start one."""
    head, base = ctx.pull.head_sha, ctx.pull.base_ref
    trial = next((each for each in await ctx.records(Trial) if each.is_of(head, base)), None)
    if not trial:
        yield StartTask(TryMerges(ctx.repo, base), background=True)
    elif trial.conflicts is not None:
        yield blocking_label.update(ctx, failing=trial.conflicts)
        advice = f"This pull request conflicts with {markdown.code(base)}. Rebase it onto that branch, and force-push."
        yield SetComment(NAME, advice if trial.conflicts else None)


@plugin.worker
async def try_all(ctx: TaskContext, task: TryAllBranches) -> Effects:
    for repo, branch in sorted({(pull.ref.repo, pull.base_ref) for pull in await ctx.open_pulls()}):
        if NAME in ctx.config.plugins_for(repo):
            yield StartTask(TryMerges(repo, branch), background=True)


@plugin.worker
async def try_merges(ctx: TaskContext, task: TryMerges) -> Effects:
    if await ctx.is_queued_again() or not await ctx.open_pulls(task.repo, task.branch):
        return
    if not ctx.is_background:  # requeue at low priority, so that people's commands go first
        yield StartTask(task, background=True)
        return

    try:
        async with ctx.mirror(task.repo, copy="trials") as mirror:  # a separate clone, so picks and jobs don't wait
            effects = await _try_batch(ctx, mirror, task)
    except Refused as refusal:  # the next push or sweep tries again
        log.warning("git cannot look for conflicts", repo=task.repo, cause=str(refusal))
        return
    yield effects


async def _try_batch(ctx: TaskContext, mirror: Mirror, task: TryMerges) -> list[Effect]:
    """Try a batch of merges, save the results, and wake the pull requests whose result is new."""
    if not (tip := await mirror.fetch_branch(task.branch)):
        return []
    batch = await _next_batch(ctx, task, tip)
    results = {pull: await _conflicts(mirror, tip, pull) for pull in batch}

    again = StartTask(task, background=True)
    has_changed = any(bool(results[pull]) != bool(last and last.conflicts) for pull, last in batch.items())
    if has_changed and await mirror.fetch_branch(task.branch) != tip:
        return [again]

    effects: list[Effect] = [again] if len(batch) == BATCH else []
    for pull, last in batch.items():
        conflicts = results[pull]
        trial = Trial(head_sha=pull.head_sha, base_ref=task.branch, base_sha=tip, conflicts=conflicts, tried_at=ctx.now)
        effects.append(Save(trial, ref=pull.ref))
        if not (last and last.is_of(pull.head_sha, pull.base_ref)) or conflicts != last.conflicts:
            effects.append(Emit(pull.ref, MergeTried()))
    return effects


async def _next_batch(ctx: TaskContext, task: TryMerges, tip: str) -> dict[OpenPull, Trial | None]:
    """Return the pull requests to try, each with its last trial.

    New heads come first, then those that have waited longest, so that each gets a turn even on a busy branch.
    """
    pulls = {pull.ref.number: pull for pull in await ctx.open_pulls(task.repo, task.branch)}
    query = select(Trial).where(Trial.repo == task.repo, Trial.number.in_(pulls))
    last = {row.number: Trial(**row._asdict()) for row in await ctx.rows(query)}
    tried = {number: trial for number, trial in last.items() if trial.is_of(pulls[number].head_sha, task.branch)}

    new = sorted(pulls.keys() - tried.keys())
    outdated = [number for number in sorted(tried) if tried[number].base_sha != tip]
    chosen = [*new, *sorted(outdated, key=lambda number: tried[number].tried_at)][:BATCH]
    return {pulls[number]: last.get(number) for number in chosen}


async def _conflicts(mirror: Mirror, tip: str, pull: OpenPull) -> bool | None:
    """Say whether a pull request conflicts with the tip, or return None if git cannot tell."""
    try:
        if not await mirror.has(pull.head_sha):
            await mirror.fetch_pull(pull.ref.number)
        return (await mirror.merge(tip, pull.head_sha)).commit is None
    except Refused as refusal:  # one pull request must not stop the others
        log.warning("git cannot try a merge", head=pull.head_sha, cause=str(refusal))
        return None
