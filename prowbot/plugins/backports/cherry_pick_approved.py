"""Sets `cherry-pick-approved` on a pull request to a release branch when a release manager's review approves it."""

from dataclasses import dataclass
from functools import partial

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Config,
    Context,
    Effects,
    Emit,
    Event,
    Plugin,
    Refuse,
    Retargeted,
    Reviewed,
    ReviewState,
    SetLabel,
    Shared,
    entries_for,
    facts,
)
from prowbot.engine.state.commit_checks import load_checks
from prowbot.model.checks import CheckSource, CheckState
from prowbot.model.clock import is_recent
from prowbot.model.markdown import code_listing, listing
from prowbot.plugins.backports.cherry_pick_unapproved import (
    APPROVED,
    UNAPPROVED,
    ReleaseBranches,
    add_withdrawal_handlers,
)
from prowbot.plugins.review.shared.options import REVIEW

# As in Prow, these blocking labels do not prevent an approval.
_IGNORED = (UNAPPROVED, "dco-signoff: no", "do-not-merge/cherry-pick-conflict", "do-not-merge/invalid-commit-message")

_MOVED = "the cherry-pick is not approved, because it has changed since you looked. Review it again."


class PickApprovers(ReleaseBranches):
    org: str = ""
    """The organisation that this entry is for."""
    repo: str = ""
    """The repository, without its organisation. Of two entries for one, the last counts."""
    approvers: tuple[str, ...] = ()
    """The logins whose approving review sets the label."""
    allow_missing_approved_label: bool = False
    """Whether the approvers may approve a pull request that lacks `approved`."""
    allow_missing_lgtm_label: bool = False
    """Whether the approvers may approve a pull request that lacks `lgtm`."""

    @property
    def scopes(self) -> tuple[str, ...]:
        return (f"{self.org}/{self.repo}",)


@dataclass(frozen=True, slots=True)
class PickWasReviewed(Event, tag="cherry-pick-approved.pick_was_reviewed"):
    """A release manager approved this revision. The event runs after the review's own labels are set."""

    approver: str
    revision: int


OPTIONS = Shared("cherry_pick_approved", tuple[PickApprovers, ...])

plugin = Plugin("cherry-pick-approved", __doc__, options=[OPTIONS, REVIEW])
plugin.label(APPROVED, color="fef2c0", description="May go into this release branch.")


def _entry(ctx: Context) -> PickApprovers | None:
    """Return the repository's entry in the config. Of two entries, the last counts."""
    entries = {f"{entry.org}/{entry.repo}".lower(): entry for entry in entries_for(ctx.options(OPTIONS), ctx.repo)}
    return entries.get(ctx.repo.lower())


def _is_for_release_branch(ctx: Context) -> bool:
    entry = _entry(ctx)
    return entry is not None and entry.branchregexp.search(ctx.pull.base_ref)


add_withdrawal_handlers(plugin, _is_for_release_branch)


def _is_approval(ctx: Context, review: Reviewed) -> bool:
    entry = _entry(ctx)
    if not entry or review.state is not ReviewState.APPROVED:
        return False
    return _is_for_release_branch(ctx) and ctx.actor in map(str.lower, entry.approvers)


def _ends_approval(ctx: Context, move: Retargeted) -> bool:
    entry = _entry(ctx)
    return entry is not None and entry.is_crossed_by(ctx, move)


@plugin.listen(Reviewed, on=OPEN_PULL_REQUESTS, when=_is_approval, needs=[facts.fresh_pull])
async def on_review(ctx: Context, review: Reviewed) -> Effects:
    if ctx.item.has_label(APPROVED):
        return
    if ctx.moved_since:
        yield Refuse(_MOVED)
    else:  # decide in a later event, because this same review may add `lgtm` and `approved`
        yield Emit(ctx.item.ref, PickWasReviewed(ctx.actor, ctx.revision))


@plugin.listen(PickWasReviewed, on=OPEN_PULL_REQUESTS, needs=[facts.fresh_pull])
async def approve_or_refuse(ctx: Context, review: PickWasReviewed) -> Effects:
    if review.revision != ctx.revision:
        yield Refuse(_MOVED, to=review.approver)
    elif obstacles := await _obstacles(ctx):
        why = f"the cherry-pick is not approved, because {listing(obstacles)}. Approve it again once that is settled."
        yield Refuse(why, to=review.approver)
    else:
        yield SetLabel(APPROVED, because=f"{review.approver} approved it in a review")
        yield SetLabel(UNAPPROVED, False)


@plugin.listen(Retargeted, on=OPEN_PULL_REQUESTS, when=_ends_approval)
async def withdraw_on_retarget(ctx: Context, move: Retargeted) -> Effects:
    yield SetLabel(APPROVED, False, because="the base branch has changed")


async def _obstacles(ctx: Context) -> list[str]:
    entry = _entry(ctx) or PickApprovers()
    optional = {"lgtm": entry.allow_missing_lgtm_label, "approved": entry.allow_missing_approved_label}

    obstacles = []
    if missing := [label for label, waived in optional.items() if not waived and not ctx.item.has_label(label)]:
        obstacles.append(f"it lacks {code_listing(missing)}")
    if blocking := [label for label in blocking_labels(ctx.config, ctx.repo) if ctx.item.has_label(label)]:
        obstacles.append(f"it has {code_listing(blocking)}")
    if failed := await _failed_statuses(ctx):
        obstacles.append(f"{code_listing(failed)} failed")
    return obstacles


def blocking_labels(config: Config, repo: str) -> list[str]:
    """Return the labels that keep a cherry-pick from being approved."""
    blocking = (label for label in config.declared_labels.values() if label.blocks and label.name not in _IGNORED)
    return sorted(label.name for label in blocking if label.applies(config.plugins_for(repo)))


async def _failed_statuses(ctx: Context) -> list[str]:
    """List the failed contexts. Failures from recent webhooks are included, because GitHub's list can lag."""
    sha = ctx.pull.head_sha
    failed = [each.context for each in await ctx.github.checks.statuses(sha) if each.state in ("failure", "error")]
    for received_at, check in await ctx.query(partial(load_checks, repo=ctx.repo, sha=sha)):
        if (check.source, check.state) == (CheckSource.STATUS, CheckState.FAILED) and is_recent(received_at, ctx.now):
            failed.append(check.name)
    return list(dict.fromkeys(failed))
