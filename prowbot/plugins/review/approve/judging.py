"""Gathers what a verdict rests on: the ledger, the changed files, and OWNERS on the base branch."""

import asyncio
import weakref
from functools import partial

from prowbot.api import Context, facts
from prowbot.engine.plugin.facts import Changes, read_blob
from prowbot.owners import Basis, Coverage, Owners, judge
from prowbot.plugins.review.approvals import is_writer
from prowbot.plugins.review.approve.lapses import unanswered_lapses
from prowbot.plugins.review.approve.retractions import unheard_retractions
from prowbot.plugins.review.approve.unreviewed import unreviewed_changes
from prowbot.plugins.review.approve.verdict import Approval, IssueRule, Verdict, linked_issue
from prowbot.plugins.review.entries import Cause, Entry, Kind
from prowbot.plugins.review.ledger import standing
from prowbot.plugins.review.options import APPROVE, REVIEW
from prowbot.plugins.review.owners import FEW_FILES, base_owners, layout_of


async def verdict_of(ctx: Context, *also: Entry, base_sha: str | None = None) -> Verdict:
    options = ctx.options(APPROVE)
    changes = await facts.changed_files(ctx)
    base_sha = base_sha or await facts.base_tip(ctx)
    owners = await base_owners(ctx, base_sha)  # first, as the list of collaborators may show a rename
    also = (*also, *await unheard_retractions(ctx, *also))
    entries = [
        entry
        for _, entry in sorted((await standing(ctx, Kind.APPROVAL, *also)).items())
        if not (entry.cause is Cause.AUTHORSHIP and options.require_self_approval)
    ]
    coverage = await _coverage(ctx, changes, owners, [entry.subject or "" for entry in entries])
    by_hand = await standing(ctx, Kind.OVERRIDE, *also)
    overrides = [entry for entry in by_hand.values() if entry.revision == ctx.revision]
    return Verdict(
        head_sha=ctx.pull.head_sha,
        base_ref=ctx.pull.base_ref,
        base_sha=base_sha,
        coverage=coverage,
        approvals=tuple(map(Approval.of, entries)),
        all_files_listed=changes.complete,
        issue=_issue_rule(ctx, entries, coverage) if options.issue_required else None,
        override=Approval.of(overrides[-1]) if overrides else None,
        lapsed=tuple(map(Approval.of, await unanswered_lapses(ctx, *also))),
        unreviewed=await unreviewed_changes(ctx, owners, coverage, entries) if coverage.approved else (),
    )


async def _coverage(ctx: Context, changes: Changes, owners: Owners, approvers: list[str]) -> Coverage:
    still_broken = await _still_broken(ctx, changes, owners)
    judged = partial(
        judge, owners, changes.paths, approvers, still_broken=still_broken, quorum=ctx.options(REVIEW).quorum
    )
    if len(changes.files) <= FEW_FILES:
        key = (weakref.ref(owners), changes.files, tuple(approvers), still_broken, ctx.repo, ctx.config.version)
        coverage = ctx.cache.derive(key, judged)
    else:
        coverage = await asyncio.to_thread(judged)

    in_place_of_owners = ctx.options(REVIEW).writers_approve_without_owners
    open_to_writers = {Basis.REPAIR, Basis.NO_OWNERS_FILE} if in_place_of_owners else {Basis.REPAIR}
    if not any(area.basis in open_to_writers for area in coverage.areas):
        return coverage
    writers = frozenset([login for login in approvers if await is_writer(ctx, login)])
    return await asyncio.to_thread(judged, writers if in_place_of_owners else frozenset(), writers=writers)


async def _still_broken(ctx: Context, changes: Changes, owners: Owners) -> frozenset[str]:
    """The broken files that the pull request changes without mending them."""
    broken = {problem.file for problem in owners.problems}
    still = set()
    for file in changes.files:
        if file.path in broken and file.status != "removed" and file.blob:
            proposed = {file.path: await read_blob(ctx, file.blob)}
            if (await asyncio.to_thread(Owners.build, proposed, layout_of(ctx.config, ctx.repo))).problems:
                still.add(file.path)
    return frozenset(still)


def _issue_rule(ctx: Context, entries: list[Entry], coverage: Coverage) -> IssueRule:
    counted = {login for area in coverage.areas for login in area.approved_by}
    return IssueRule(
        linked=linked_issue(ctx.item.body, ctx.item.ref.org),
        waived_by=tuple(entry.subject for entry in entries if entry.waives_issue and entry.subject in counted),
    )
