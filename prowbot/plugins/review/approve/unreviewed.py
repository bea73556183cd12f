"""Finds the files that have changed since they were approved, and that nobody whom OWNERS names has reviewed since."""

from collections import defaultdict
from collections.abc import Sequence

from prowbot.api import Context
from prowbot.owners import Area, Basis, Coverage, Owners, Status
from prowbot.plugins.review.approvals import is_writer
from prowbot.plugins.review.approve.verdict import Unreviewed
from prowbot.plugins.review.diffs import changed_since, reviewed_diff
from prowbot.plugins.review.entries import Entry, Kind
from prowbot.plugins.review.ledger import standing
from prowbot.plugins.review.options import REVIEW
from prowbot.plugins.review.owners import layout_of

# For each person, the paths whose diff has changed since they looked. Someone of whom we cannot tell is left out.
ChangesSince = dict[str, frozenset[str]]


async def unreviewed_changes(
    ctx: Context, owners: Owners, coverage: Coverage, approvals: Sequence[Entry]
) -> tuple[Unreviewed, ...]:
    areas = [area for area in coverage.areas if area.status is Status.APPROVED]
    counted = {login for area in areas for login in area.approved_by}
    up_to_date = {entry.subject for entry in approvals if is_of_this_diff(ctx, entry)}
    if counted <= up_to_date or ctx.options(REVIEW).approvals_cover_later_changes:
        return ()

    lgtms = (await standing(ctx, Kind.LGTM)).values() if ctx.is_enabled("lgtm") else ()
    entries = [*approvals, *(entry for entry in lgtms if entry.revision == ctx.revision)]
    names = await _who_may_review(ctx, owners, areas, {entry.subject or "" for entry in entries})
    names |= _who_may_review_exempt_owners(ctx, coverage, counted)
    everyone = frozenset[str]().union(*names.values())
    entries = [entry for entry in entries if entry.subject in everyone]
    exempt = {path for area in coverage.areas for path in area.files} - names.keys()

    # The trees cost requests, so they are read only once nothing else is missing.
    missing = _missing(ctx, names, await _changes_since(ctx, entries, exempt, check_trees=False))
    return missing or _missing(ctx, names, await _changes_since(ctx, entries, exempt, check_trees=True))


def is_of_this_diff(ctx: Context, entry: Entry) -> bool:
    return (entry.revision, entry.head_sha) == (ctx.revision, ctx.pull.head_sha)


async def _who_may_review(
    ctx: Context, owners: Owners, areas: Sequence[Area], candidates: set[str]
) -> dict[str, frozenset[str]]:
    """For each path, those whose review counts. The author's counts only as an approval of a file that they own."""
    names = {}
    for area in areas:
        approvers = frozenset(area.approvers)
        if area.basis is not Basis.OWNERS:
            approvers |= {login for login in candidates if await is_writer(ctx, login)}
        for path in area.files:
            reviewers = frozenset[str]() if _names_owners(ctx, path) else owners.reviewers(path).everyone
            names[path] = (approvers | reviewers) - {ctx.item.author} | frozenset(area.approved_by)
    return names


def _who_may_review_exempt_owners(ctx: Context, coverage: Coverage, counted: set[str]) -> dict[str, frozenset[str]]:
    """An OWNERS file grants rights even in an exempt folder, so its approver or the pull request's must see it."""
    return {
        path: frozenset(area.approvers) - {ctx.item.author} | counted
        for area in coverage.areas
        if area.status is Status.EXEMPT
        for path in area.files
        if _names_owners(ctx, path)
    }


async def _changes_since(ctx: Context, entries: Sequence[Entry], exempt: set[str], check_trees: bool) -> ChangesSince:
    changes = {entry.subject or "": frozenset[str]() for entry in entries if is_of_this_diff(ctx, entry)}
    for entry in entries:
        diff = None if entry.subject in changes else await reviewed_diff(ctx, entry.revision)
        if diff and (diff.revision, diff.head_sha) == (entry.revision, entry.head_sha):
            paths = await changed_since(ctx, diff, check_trees)
            if paths is not None:
                changes[entry.subject or ""] = paths - exempt
    return changes


def _missing(ctx: Context, names: dict[str, frozenset[str]], changes: ChangesSince) -> tuple[Unreviewed, ...]:
    files = defaultdict(list)
    for path, people in names.items():
        if all(path in changes[login] for login in people & changes.keys()):
            files[_names_owners(ctx, path), people].append(path)

    dropped = [paths - names.keys() for paths in changes.values()]
    if not files and all(dropped):  # leaving a file out changes the diff too
        files[False, frozenset[str]().union(*names.values())] += frozenset[str]().union(*dropped)
    return tuple(
        Unreviewed(files=tuple(sorted(paths)), people=tuple(sorted(people)), needs_approver=needs_approver)
        for (needs_approver, people), paths in files.items()
    )


def _names_owners(ctx: Context, path: str) -> bool:
    layout = layout_of(ctx.config, ctx.repo)
    return path == layout.aliases_name or layout.is_owners_file(path)
