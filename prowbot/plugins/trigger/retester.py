"""Retests a pull request that lacks nothing but a passing check, a few times for each commit."""

from dataclasses import replace

from prowbot.engine.access import OPEN_PULL_REQUESTS
from prowbot.engine.context import Context
from prowbot.engine.errands import ErrandTrouble, Start
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects
from prowbot.engine.replies import once
from prowbot.model.events import WorkflowEnded
from prowbot.model.items import Item
from prowbot.model.markdown import code_listing, count
from prowbot.plugins.ci.runs import FAILED, Run, newest
from prowbot.plugins.trigger.declaration import plugin
from prowbot.plugins.trigger.options import OPTIONS, RETEST
from prowbot.plugins.trigger.preparing import PrepareRuns, RunsPrepared, Workflows
from prowbot.plugins.trigger.selection import Wish
from prowbot.plugins.trigger.starting import request
from prowbot.plugins.trigger.trust import testing_of

BLOCKING = frozenset({"needs-rebase", "needs-ok-to-test", "cncf-cla: no", "bugzilla/invalid-bug"})


@plugin.listen(WorkflowEnded, on=OPEN_PULL_REQUESTS, when=lambda ctx, _: ctx.options(OPTIONS).trigger_github_workflows)
async def note_workflow(ctx: Context, ended: WorkflowEnded) -> Effects:
    if ended.sha == ctx.pull.head_sha:
        testing = await testing_of(ctx)
        others = [name for name in testing.failed_workflows if name != ended.name]
        yield Save(replace(testing, failed_workflows=[*others, ended.name] if ended.failed else others))


@plugin.listen(RunsPrepared, when=lambda ctx, prepared: prepared.request.head_sha == ctx.pull.head_sha)
async def note_rerun(ctx: Context, prepared: RunsPrepared) -> Effects:
    testing = await testing_of(ctx)
    still_failed = [name for name in testing.failed_workflows if name not in prepared.workflows]
    yield Save(
        replace(testing, failed_workflows=still_failed, retesting=testing.retesting and not prepared.request.is_retest)
    )


@plugin.listen(ErrandTrouble, when=lambda _, e: e.given_up and isinstance(e.errand, PrepareRuns) and e.errand.is_retest)
async def note_failure(ctx: Context, trouble: ErrandTrouble) -> Effects:
    yield Save(replace(await testing_of(ctx), retesting=False))


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def retest(ctx: Context) -> Effects:
    options = ctx.options(RETEST)
    if not (options and options.enabled and _is_otherwise_ready(ctx.item)):
        return
    testing = await testing_of(ctx)
    required = [run for run in newest(await ctx.records(Run), ctx.pull.head_sha).values() if run.required]
    failed = sorted([run.job for run in required if run.state in FAILED] + testing.failed_workflows)
    if not failed or testing.retesting or not all(run.state.is_final for run in required):
        return

    if testing.retests < options.max_per_commit:
        yield Save(replace(testing, retests=testing.retests + 1, retesting=True))
        errand = request(ctx, Wish.FAILED_REQUIRED, workflows=Workflows.RERUN)
        yield Start(replace(errand, asked_by=None, url=None, is_retest=True), background=True)
    elif testing.retests == options.max_per_commit > 0:
        yield Save(replace(testing, retests=testing.retests + 1))  # one past the limit: it has been said
        yield once(
            f"retests {ctx.pull.head_sha}",
            f"I have stopped retesting {ctx.pull.head_sha[:12]}: after {count(testing.retests, 'retest')}, "
            f"{code_listing(failed)} still failed. Push a fix, or comment `/retest-required` to try again.",
        )


def _is_otherwise_ready(item: Item) -> bool:
    blocked = any(label.lower().startswith("do-not-merge") or label.lower() in BLOCKING for label in item.labels)
    return item.has_label("lgtm") and item.has_label("approved") and not blocked
