"""Grants and frees locks. Pull requests only claim them; one lane for each repository makes the table follow."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection, delete, select

from prowbot.api import Effects, Emit, Event, ItemRef, SetTimer, StartTask, Task, TaskContext, WorkerPool
from prowbot.db.statements import insert_new
from prowbot.model.events import RefreshEvent
from prowbot.plugins.terraform.records import Lock, SavedPlan, Stage, Stand

LOCKS = WorkerPool("terraform locks", size=2)
SWEEP_PERIOD = timedelta(minutes=30)
IS_CLAIMED = Stand.claim > ""
FIRST_COME = (Stand.claimed_at, Stand.number)


@dataclass(frozen=True, slots=True)
class SettleLocks(Task, tag="terraform.settle_locks"):
    repo: str

    pool = LOCKS
    runs_in_shadow = True

    @property
    def lane(self) -> str:
        return self.repo


@dataclass(frozen=True, slots=True)
class SweepLocks(Task, tag="terraform.sweep_locks"):
    pool = LOCKS
    runs_in_shadow = True


@dataclass(frozen=True, slots=True)
class LocksChanged(Event, tag="terraform.locks_changed"):
    pass


@dataclass(frozen=True, slots=True)
class RecheckLocks(RefreshEvent, tag="terraform.recheck_locks"):
    """The fresh read shows a close or a push whose webhook was lost."""


async def settle_locks(ctx: TaskContext, task: SettleLocks) -> Effects:
    for number in await ctx.services.database.write(partial(_settle, repo=task.repo, now=ctx.now)):
        yield Emit(ItemRef(task.repo, number), LocksChanged())
    yield next_sweep(ctx.now)


def next_sweep(now: datetime) -> SetTimer:
    """It follows the locks and not the config, so it outlasts the plugin. Asking again does not put it off."""
    at = now + SWEEP_PERIOD - (now - now.replace(hour=0, minute=0, second=0, microsecond=0)) % SWEEP_PERIOD
    return SetTimer("terraform sweep", at, StartTask(SweepLocks(), background=True))


def locks_in(connection: Connection, repo: str) -> dict[tuple[str, str], Lock]:
    rows = connection.execute(select(Lock).where(Lock.repo == repo))
    return {(row.dir, row.workspace): Lock(**row._asdict()) for row in rows}


def _settle(connection: Connection, repo: str, now: datetime) -> list[int]:
    """Gives the pull requests that wait and do not know how things stand. So it is safe to repeat."""
    claimed = (IS_CLAIMED, Stand.repo.concat("") == repo)  # by the index of claims, which are few
    connection.execute(delete(Lock).where(Lock.repo == repo, Lock.claim.not_in(select(Stand.claim).where(*claimed))))
    in_use = select(Stand.plan).where(*claimed, Stand.stage.in_([Stage.PLANNING, Stage.PLANNED, Stage.APPLYING]))
    connection.execute(delete(SavedPlan).where(SavedPlan.repo == repo, SavedPlan.run.not_in(in_use)))

    columns = select(Stand.dir, Stand.workspace, Stand.number, Stand.claim, Stand.behind)
    waiters = connection.execute(columns.where(*claimed, Stand.stage == Stage.WAITING).order_by(*FIRST_COME)).all()
    for folder, workspace, number, claim, _ in waiters:
        row = {"repo": repo, "dir": folder, "workspace": workspace, "number": number, "claim": claim, "since": now}
        insert_new(connection, Lock, row)
    locks = locks_in(connection, repo)
    return sorted({each.number for each in waiters if each.behind != locks[each.dir, each.workspace].number})
