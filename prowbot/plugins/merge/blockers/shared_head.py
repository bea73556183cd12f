"""Handles pull requests that share a head commit, and so share its statuses: one can hold back another's pass."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection

from prowbot.api import Context, SetStatus, fact
from prowbot.engine.outbox.shared_heads import PullResult, blocking_results, load_results
from prowbot.engine.state.item_state import open_pulls_at
from prowbot.model.checks import Check, CheckSource, CheckState
from prowbot.model.markdown import code_listing, listing
from prowbot.plugins.merge.blockers.blocker import Blocker, BlockerKind
from prowbot.plugins.merge.blockers.merge_facts import MergeFacts
from prowbot.plugins.merge.config.options import CONTEXT


async def with_shared_head(ctx: Context, facts: MergeFacts) -> MergeFacts:
    """Judge the pull request by its own results, and note which other pull requests hold each status back."""
    if ctx.is_shadowed or not await _is_shared(ctx, ctx.pull.head_sha):
        return facts
    names = {CONTEXT, *(check.name for check in facts.checks if check.source is CheckSource.STATUS)}
    names |= facts.github_rules.required  # the checks omit the bot's jobs
    statuses = [SetStatus(ctx.pull.head_sha, name, "success", "") for name in sorted(names)]
    found = await ctx.query(partial(_load, repo=ctx.repo, statuses=statuses))
    planned = {each.write.target: each.write for each in ctx.scope.plan.requested_writes()}

    held_back, is_status_lost = {}, False
    for status, results in zip(statuses, found, strict=True):
        stored = next((result.status for result in results if result.number == ctx.item.ref.number), None)
        own = planned.get(status.target, stored)
        if status.context == CONTEXT:  # the `tide` status will be set from this decision
            own, is_status_lost = status, stored is None
        others = [result for result in results if result.number != ctx.item.ref.number]
        passes = isinstance(own, SetStatus) and own.state == "success"
        if passes and (holders := blocking_results(ctx.config, ctx.repo, stored or status, others)):
            held_back[status.context] = tuple(result.number for result in holders)

    def as_for_this_pull(check: Check) -> Check:
        is_held_back = check.source is CheckSource.STATUS and check.name in held_back
        return replace(check, state=CheckState.PASSED) if is_held_back else check

    checks = tuple(map(as_for_this_pull, facts.checks))
    return replace(facts, checks=checks, held_back=held_back, is_status_lost=is_status_lost)


def held_back_statuses(facts: MergeFacts) -> Iterator[Blocker]:
    """Report the held-back statuses that stop the merge: those that GitHub requires, and `tide` where people merge."""
    needed = set(facts.github_rules.required)
    if facts.options.status_only:
        needed.add(CONTEXT)
    if names := sorted(needed & facts.held_back.keys()):
        numbers = sorted({number for name in names for number in facts.held_back[name]})
        others = listing([f"#{number}" for number in numbers])
        why = f"Its commit is also the head of {others}, for which {code_listing(names)} must pass too."
        yield Blocker(BlockerKind.SHARED, why, f"Clear or close {others}, or push a new commit here.")


@fact
async def _is_shared(ctx: Context, sha: str) -> bool:
    pulls = await ctx.query(partial(open_pulls_at, repo=ctx.repo, head=sha), indexed=True)
    return any(ref != ctx.item.ref for ref in pulls)


def _load(connection: Connection, repo: str, statuses: Iterable[SetStatus]) -> list[list[PullResult]]:
    return [load_results(connection, repo, status.sha, status.target) for status in statuses]
