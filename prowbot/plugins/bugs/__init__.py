"""Checks the bug in a title such as `Bug 123: …` against the base branch's rules, and moves it along with the work."""

from dataclasses import replace

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    AdoptionHistory,
    Context,
    Effect,
    Effects,
    Item,
    LabeledByHand,
    Opened,
    Plugin,
    Pushed,
    Refuse,
    Save,
    SetReviewer,
    SetTitle,
    State,
    TaskFailed,
    anyone,
    facts,
    is_app,
)
from prowbot.plugins.bugs import showing, workers
from prowbot.plugins.bugs.adoption import adopted
from prowbot.plugins.bugs.case import Case, CaseRow, Ruling
from prowbot.plugins.bugs.following import Why, follow, is_trusted, send, stored_case, with_trust
from prowbot.plugins.bugs.options import OPTIONS, RECHECKS, rules_for
from prowbot.plugins.bugs.rules import Report, Standing
from prowbot.plugins.bugs.showing import INVALID, VALID
from prowbot.plugins.bugs.sweep import sweep
from prowbot.plugins.bugs.tasks import BugCloned, BugHandled, BugRechecked, BugTask, SweepBugs
from prowbot.plugins.bugs.titles import bug_in, with_bug

plugin = Plugin("bugzilla", __doc__, options=[OPTIONS, RECHECKS])
plugin.add_workers(workers.validate, workers.finish, workers.release, workers.clone, sweep)
plugin.repeat(SweepBugs(), every=lambda config: config.options(RECHECKS, "*").every)


@plugin.command("/bugzilla refresh", on=PULL_REQUESTS, allow=anyone)
async def refresh(ctx: Context) -> Effects:
    """Check the bug now. On a merged pull request, try again to move it on."""
    for effect in await _refresh(ctx):
        yield effect


@plugin.command("/bugzilla cc-qa", aliases=("/bugzilla assign-qa",), on=OPEN_PULL_REQUESTS, allow=anyone)
async def cc_qa(ctx: Context) -> Effects:
    """Check the bug now, and request a review from its QA contact."""
    for effect in await _refresh(ctx, cc_qa=True):
        yield effect


@plugin.rule(on=PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    old = await stored_case(ctx)
    if not (old or _concerns_us(ctx, ctx.item)):
        return
    case, starts = await follow(ctx, old)
    for effect in [_save(ctx, case), *starts] if case != old else []:
        yield effect
    for label in showing.labels(case) if case.state is State.OPEN else []:
        yield label
    if comment := showing.comment(ctx, case):
        yield comment


@plugin.listen(BugHandled)
async def on_result(ctx: Context, result: BugHandled) -> Effects:
    if not (case := await _awaiting(ctx, result.serial)):
        return
    done = result.done if case.state is State.CLOSED else tuple(dict.fromkeys(case.done + result.done))
    case = replace(case, pending=False, trouble=None, done=done, finished=case.finished or result.finished)
    if result.report:
        case = replace(_with_report(case, result.report, result.rules_digest), rested_in=result.state)
        case = replace(case, advanced=case.advanced or result.advanced, qa_sought=case.qa_sought or result.qa_sought)
    yield _save(ctx, replace(case, remarks=result.remarks))
    if result.qa_login and result.qa_login != ctx.item.author:
        yield SetReviewer(result.qa_login, because="the bug's QA contact")


@plugin.listen(BugRechecked, on=OPEN_PULL_REQUESTS)
async def on_recheck(ctx: Context, result: BugRechecked) -> Effects:
    if not (old := await _awaiting(ctx, result.serial)):
        return
    case = replace(_with_report(old, result.report, result.rules_digest), pending=False, trouble=None)
    yield _save(ctx, case)
    if result.report.standing is Standing.VALID and case.may_write and not (case.advanced or old.pending):
        for effect in _sending(ctx, case, Why.TIMER):
            yield effect


@plugin.listen(BugCloned)
async def on_clone(ctx: Context, result: BugCloned) -> Effects:
    if not (case := await _awaiting(ctx, result.serial)):
        return
    case = replace(case, backport_settled=True, done=(result.remark,) if result.remark else ())
    if result.clone:
        yield SetTitle(with_bug(ctx.item.title, result.clone), because=f"bug {case.bug} was cloned for this branch")
        done = (f"It is the clone of bug {case.bug} for this branch.",)
        case = replace(case, bug=result.clone, report=None, ruling=None, qa_sought=False, done=done)
    for effect in _sending(ctx, case, Why.CHANGE):
        yield effect


@plugin.listen(TaskFailed, when=lambda _, event: isinstance(event.task, BugTask))
async def on_trouble(ctx: Context, event: TaskFailed) -> Effects:
    assert isinstance(event.task, BugTask)
    case = await _awaiting(ctx, event.task.serial)
    if case and case.pending:
        yield _save(ctx, replace(case, trouble=event.cause, pending=not event.given_up))


@plugin.listen(Opened, on=OPEN_PULL_REQUESTS)
async def on_late_opening(ctx: Context, event: Opened) -> Effects:
    """Another webhook came first, and so a new pull request was adopted like an old one."""
    if (case := await stored_case(ctx)) and case.quiet:
        for effect in _sending(ctx, replace(case, backport_settled=False), Why.CHANGE):
            yield effect


@plugin.listen(Pushed, on=OPEN_PULL_REQUESTS)
async def on_push(ctx: Context, event: Pushed) -> Effects:
    """A verdict that was kept through a change of rules ends here."""
    case = await stored_case(ctx)
    if case and case.report and case.rules_digest not in ("", rules_for(ctx.config, ctx.repo, case.base_ref).digest):
        for effect in _sending(ctx, replace(case, report=None), Why.ASIDE):
            yield effect


@plugin.listen(LabeledByHand, on=OPEN_PULL_REQUESTS, when=lambda _, event: event.label.lower() in (VALID, INVALID))
async def on_label(ctx: Context, event: LabeledByHand) -> Effects:
    case = await stored_case(ctx) or Case(bug=None, base_ref=ctx.pull.base_ref)
    valid = event.label.lower() == VALID
    if is_app(ctx.actor) and valid:
        return
    if not event.added:
        if case.ruling and case.ruling.valid == valid:
            yield _save(ctx, replace(case, ruling=None))
    elif valid and not await facts.can_write(ctx, ctx.actor):
        yield Refuse(f"setting `{VALID}` by hand counts only for people with write access.")
    else:
        yield _save(ctx, replace(case, ruling=Ruling(valid, ctx.actor), quiet=False))


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: AdoptionHistory) -> Effects:
    if _concerns_us(ctx, past.item):
        yield _save(ctx, await adopted(ctx, past))


def _concerns_us(ctx: Context, item: Item) -> bool:
    by_default = rules_for(ctx.config, ctx.repo, ctx.pull.base_ref).validate_by_default
    return by_default or bug_in(item.title) is not None or item.has_label(VALID)


async def _refresh(ctx: Context, cc_qa: bool = False) -> list[Effect]:
    if ctx.item.state is State.CLOSED:
        return [Refuse("this pull request is closed, so its bug is left alone. Reopen it to have the bug checked.")]
    case, starts = await follow(ctx, await stored_case(ctx))
    case = await with_trust(ctx, case)
    if case.bug and case.state is State.MERGED and not case.may_write:
        return [Refuse("the title named this bug only after the merge, so it is left alone. Move it in Bugzilla.")]

    # A stranger's command must not weaken the first check, if it takes the place of one that is still on its way.
    is_first = case.pending and not (case.report or case.advanced)
    why = Why.CHANGE if is_first or await is_trusted(ctx, ctx.actor) else Why.ASIDE
    return [*starts, *_sending(ctx, case, why, cc_qa)]


def _sending(ctx: Context, case: Case, why: Why, cc_qa: bool = False) -> list[Effect]:
    case, starts = send(ctx, case, why, cc_qa)
    return [_save(ctx, case), *starts]


async def _awaiting(ctx: Context, serial: int) -> Case | None:
    """The case, unless the result is of an errand that has been superseded or of a pull request that has changed."""
    case = await stored_case(ctx)
    is_current = case and (case.serial, case.bug, case.base_ref) == (serial, bug_in(ctx.item.title), ctx.pull.base_ref)
    return case if is_current else None


def _with_report(case: Case, report: Report, rules_digest: str) -> Case:
    if not case.report or case.report.standing is not report.standing:
        case = replace(case, quiet=False, remarks=())
    return replace(case, report=report, rules_digest=rules_digest)


def _save(ctx: Context, case: Case) -> Save:
    return Save(CaseRow.of(case, ctx.now))
