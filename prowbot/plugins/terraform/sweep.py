"""The net under the locks: for a webhook that was lost, and for a plugin that is or was switched off."""

from functools import partial

from sqlalchemy import Connection, delete, select, update

from prowbot.api import Effects, Emit, ItemRef, StartTask, TaskContext
from prowbot.model.runs import RunState
from prowbot.plugins.jobs.runs.record import Run
from prowbot.plugins.terraform.locks import IS_CLAIMED, RecheckLocks, SettleLocks, SweepLocks, next_sweep
from prowbot.plugins.terraform.options import NAME
from prowbot.plugins.terraform.records import NEVER, Stage, Stand, Survey
from prowbot.plugins.terraform.tasks import TerraformEnded

UNHEARD = "Its end was not recorded, as happens while the plugin is off."
_IF_UNHEARD = {Stage.PLANNING: Stage.PLAN_FAILED, Stage.APPLYING: Stage.UNKNOWN}
_OVER = (RunState.SUCCESS, RunState.FAILURE, RunState.ERROR)  # one that was aborted may still be saving its state


async def sweep_locks(ctx: TaskContext, task: SweepLocks) -> Effects:
    query = select(Stand.repo, Stand.number, Stand.stage, Stand.has_lock, Stand.run, Run.state).where(IS_CLAIMED)
    claims = await ctx.query(lambda connection: connection.execute(query.outerjoin(Run, Run.run == Stand.run)).all())
    off = {claim.repo for claim in claims if NAME not in ctx.config.plugins_for(claim.repo)}
    for repo in sorted(off):
        await ctx.services.database.write(partial(_forget, repo=repo))
        yield StartTask(SettleLocks(repo))

    claims = [claim for claim in claims if claim.repo not in off]
    for claim in claims:
        if claim.stage in _IF_UNHEARD and claim.state in _OVER:  # the run's own word, if it is queued, comes first
            yield Emit(ItemRef(claim.repo, claim.number), TerraformEnded(claim.run, _IF_UNHEARD[claim.stage], UNHEARD))
    for repo, number in sorted({(claim.repo, claim.number) for claim in claims if claim.has_lock}):
        yield Emit(ItemRef(repo, number), RecheckLocks())
    if claims:
        yield next_sweep(ctx.now)


def _forget(connection: Connection, repo: str) -> None:
    """No pull request's lane writes these rows while the plugin is off. An apply that runs keeps its lock."""
    is_running = select(Run.run).where(Run.run == Stand.run, Run.state == RunState.RUNNING).exists()
    idle = (Stand.repo == repo, ~((Stand.stage == Stage.APPLYING) & is_running))
    connection.execute(delete(Stand).where(*idle, Stand.applied_sha == ""))
    # A project that was applied stays in its pull request, for when the plugin comes back.
    unlocked = update(Stand).values(claim="", claimed_at=None, has_lock=False, behind=None)
    connection.execute(unlocked.values(stage=Stage.UNPLANNED, revision=NEVER).where(*idle, IS_CLAIMED))
    connection.execute(delete(Survey).where(Survey.repo == repo))
