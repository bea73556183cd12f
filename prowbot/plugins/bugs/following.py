"""Keeps a case in step with its pull request, and sends the errand that each change calls for."""

from dataclasses import replace
from enum import Enum, auto

from prowbot.api import Context, StartTask, State, facts
from prowbot.plugins.bugs.case import Case, CaseRow
from prowbot.plugins.bugs.options import rules_for
from prowbot.plugins.bugs.tasks import AdvanceMergedBug, BugTask, CloneBug, ReleaseBug, ValidateBug
from prowbot.plugins.bugs.titles import bug_in, parent_in

VOUCHES = frozenset({"ok-to-test", "lgtm", "approved"})


class Why(Enum):
    """Only `CHANGE` may take a bug from where a person has put it."""

    CHANGE = auto()  # of the pull request, or a trusted person's command
    ASIDE = auto()  # a push, or a stranger's command
    TIMER = auto()


async def stored_case(ctx: Context) -> Case | None:
    return next((row.case for row in await ctx.records(CaseRow)), None)


async def follow(ctx: Context, old: Case | None) -> tuple[Case, list[StartTask]]:
    """The case as the pull request now stands."""
    bug, base, state = bug_in(ctx.item.title), ctx.pull.base_ref, ctx.item.state
    was = case = old or Case(bug=None, base_ref=base)
    vouches = frozenset(label for label in VOUCHES if ctx.item.has_label(label))
    starts = []

    if bug != was.bug:
        if was.bug and was.may_write and was.state is State.OPEN:
            release = ReleaseBug(
                ref=ctx.item.ref, bug=was.bug, base_ref=was.base_ref, serial=was.serial, abandoned=False
            )
            starts.append(StartTask(release))
        # A review of the old title must not let a stranger move whichever bug they name next.
        case = Case(bug=bug, base_ref=base, serial=was.serial + 1, backport_settled=was.backport_settled)
        case = replace(case, stale_vouches=vouches, may_write=bug is not None and await _trusts_author(ctx))
    elif base != was.base_ref:
        case = replace(case, base_ref=base, report=None, ruling=None, remarks=(), advanced=False)

    if was.state is State.CLOSED and state is State.OPEN:
        case = replace(case, report=None, done=(), remarks=(), advanced=False)  # no sweep has kept its verdict true

    vouched = state is State.OPEN and bool(vouches - case.stale_vouches)
    just_merged = state is State.MERGED and was.state is not State.MERGED and bug == was.bug
    case = replace(
        case,
        state=state,
        stale_vouches=case.stale_vouches & vouches,
        may_write=case.may_write or vouched or just_merged,
    )
    if (case.bug, case.base_ref, case.state, case.may_write) == (was.bug, was.base_ref, was.state, was.may_write):
        return case, starts
    case, start = send(ctx, case, Why.CHANGE)
    return case, starts + start


async def with_trust(ctx: Context, case: Case) -> Case:
    """Asks again, as the author may have joined since."""
    return case if case.may_write or not case.bug else replace(case, may_write=await _trusts_author(ctx))


def send(ctx: Context, case: Case, why: Why, cc_qa: bool = False) -> tuple[Case, list[StartTask]]:
    case = replace(case, serial=case.serial + 1, trouble=None, quiet=case.quiet and why is Why.TIMER)
    task = _task(ctx, case, why is not Why.CHANGE, cc_qa)
    if isinstance(task, ValidateBug) and case.may_write:
        case = replace(case, backport_settled=True)  # so that a marker edited in later clones nothing
    return replace(case, pending=task is not None), [StartTask(task, background=why is Why.TIMER)] if task else []


def _task(ctx: Context, case: Case, gently: bool, cc_qa: bool) -> BugTask | None:
    if not case.bug:
        return None
    ref, bug, base, serial = ctx.item.ref, case.bug, case.base_ref, case.serial
    rules = rules_for(ctx.config, ctx.repo, base)
    if case.state is State.MERGED:
        wanted = case.may_write and rules.state_after_merge is not None and not (gently and case.finished)
        return AdvanceMergedBug(ref=ref, bug=bug, base_ref=base, serial=serial) if wanted else None
    if case.state is State.CLOSED:
        wanted = case.may_write and rules.add_external_link
        return ReleaseBug(ref=ref, bug=bug, base_ref=base, serial=serial, abandoned=True) if wanted else None

    parent = parent_in(ctx.item.body)
    if parent and rules.enable_backporting and case.may_write and not case.backport_settled:
        return CloneBug(ref=ref, bug=bug, base_ref=base, serial=serial, parent=parent)
    may_act = case.may_write and not (gently and case.advanced)
    return ValidateBug(
        ref=ref,
        bug=bug,
        base_ref=base,
        serial=serial,
        link=may_act,
        move=may_act and (not gently or bool(case.rested_in and rules.valid_states)),
        move_only_from=case.rested_in if gently else None,
        seek_qa=cc_qa or not case.qa_sought,
        qa_asked_for=cc_qa,
    )


async def is_trusted(ctx: Context, login: str) -> bool:
    return ctx.is_ours(login) or await facts.is_collaborator(ctx, login) or await facts.is_member(ctx, login)


async def _trusts_author(ctx: Context) -> bool:
    return await is_trusted(ctx, ctx.item.author)
