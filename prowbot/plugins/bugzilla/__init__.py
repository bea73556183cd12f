"""Checks the bug in a title such as `Bug 123: …` against the base branch's rules, and moves it along with the work."""

from dataclasses import replace

from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, PULL_REQUESTS, anyone
from prowbot.engine.context import Context
from prowbot.engine.errands import ErrandTrouble
from prowbot.engine.past import Past
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects, Plugin
from prowbot.model.effects import Effect, Refuse, SetReviewer, SetTitle
from prowbot.model.events import LabeledByHand, Opened, Pushed
from prowbot.model.items import State, is_app
from prowbot.plugins.bugzilla import showing, workers
from prowbot.plugins.bugzilla.case import Case, CaseRow, Ruling
from prowbot.plugins.bugzilla.errands import BugCloned, BugErrand, BugHandled, BugRechecked, SweepBugs
from prowbot.plugins.bugzilla.following import VOUCHES, Why, follow, send, stored_case, with_trust
from prowbot.plugins.bugzilla.options import OPTIONS, RECHECKS, rules_for
from prowbot.plugins.bugzilla.rules import Report, Standing
from prowbot.plugins.bugzilla.showing import INVALID, SEVERITY_LABELS, VALID
from prowbot.plugins.bugzilla.sweep import sweep
from prowbot.plugins.bugzilla.titles import bug_in, with_bug

plugin = Plugin("bugzilla", __doc__, options=[OPTIONS, RECHECKS])
plugin.employ(workers.validate, workers.finish, workers.release, workers.clone, sweep)
plugin.repeat(SweepBugs(), every=lambda config: config.options(RECHECKS, "*").every)


@plugin.command("/bugzilla refresh", on=PULL_REQUESTS, allow=anyone)
async def refresh(ctx: Context) -> Effects:
    """Check the bug now. On a merged pull request, try again to move it on."""
    for effect in await _refresh(ctx, Why.CHANGE):
        yield effect


@plugin.command("/bugzilla cc-qa", aliases=("/bugzilla assign-qa",), on=OPEN_PULL_REQUESTS, allow=anyone)
async def cc_qa(ctx: Context) -> Effects:
    """Check the bug now, and request a review from its QA contact."""
    for effect in await _refresh(ctx, Why.QA_WANTED):
        yield effect


@plugin.rule(on=PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    old = await stored_case(ctx)
    if not (old or bug_in(ctx.item.title) or rules_for(ctx.config, ctx.repo, ctx.pull.base_ref).validate_by_default):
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
    case = replace(case, pending=False, trouble=None, remarks=result.remarks)
    case = replace(
        case, done=result.done if case.state is State.CLOSED else tuple(dict.fromkeys(case.done + result.done))
    )
    if result.report:
        case = replace(_with_report(case, result.report, result.rules_digest), rested_in=result.state)
        case = replace(case, advanced=case.advanced or result.advanced, qa_sought=case.qa_sought or result.qa_sought)
    yield _save(ctx, case)
    if result.qa_login and result.qa_login != ctx.item.author:
        yield SetReviewer(result.qa_login, because="the bug's QA contact")


@plugin.listen(BugRechecked, on=OPEN_PULL_REQUESTS)
async def on_recheck(ctx: Context, result: BugRechecked) -> Effects:
    if not (old := await _awaiting(ctx, result.serial)):
        return
    case = replace(_with_report(old, result.report, result.rules_digest), trouble=None)
    yield _save(ctx, case)
    if result.report.standing is Standing.VALID and case.may_write and not case.advanced:
        for effect in _sending(ctx, case, Why.TIMER):
            yield effect


@plugin.listen(BugCloned)
async def on_clone(ctx: Context, result: BugCloned) -> Effects:
    if not (case := await _awaiting(ctx, result.serial)):
        return
    case = replace(case, backport_settled=True, done=(result.remark,) if result.remark else ())
    if result.clone:
        yield SetTitle(with_bug(ctx.item.title, result.clone), because=f"bug {case.bug} was cloned for this branch")
        case = replace(
            case, bug=result.clone, report=None, done=(f"It is the clone of bug {case.bug} for this branch.",)
        )
    for effect in _sending(ctx, case, Why.CHANGE):
        yield effect


@plugin.listen(ErrandTrouble, when=lambda _, event: isinstance(event.errand, BugErrand))
async def on_trouble(ctx: Context, event: ErrandTrouble) -> Effects:
    assert isinstance(event.errand, BugErrand)
    case = await _awaiting(ctx, event.errand.serial)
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
        for effect in _sending(ctx, replace(case, report=None), Why.TIMER):
            yield effect


@plugin.listen(LabeledByHand, on=OPEN_PULL_REQUESTS, when=lambda _, event: event.label.lower() in (VALID, INVALID))
async def on_label(ctx: Context, event: LabeledByHand) -> Effects:
    case, valid = await stored_case(ctx), event.label.lower() == VALID
    if not case or (is_app(ctx.actor) and valid):
        return
    if not event.added:
        if case.ruling and case.ruling.valid == valid:
            yield _save(ctx, replace(case, ruling=None))
    elif valid and not await facts.can_write(ctx, ctx.actor):
        yield Refuse(f"setting `{VALID}` by hand counts only for people with write access.")
    else:
        yield _save(ctx, replace(case, ruling=Ruling(valid, ctx.actor), quiet=False))


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: Past) -> Effects:
    """The labels are the verdict until the next sweep."""
    item, bug = past.item, bug_in(past.item.title)
    assert item.pull
    case = Case(bug=bug, base_ref=item.pull.base_ref, state=item.state, backport_settled=True, quiet=True)
    if bug and (item.has_label(VALID) or item.has_label(INVALID)):
        standing = Standing.INVALID if item.has_label(INVALID) else Standing.VALID
        severity = next((name for name, label in SEVERITY_LABELS.items() if item.has_label(label)), None)
        report = Report(bug=bug, standing=standing, severity=severity)
        case = replace(case, report=report, advanced=standing is Standing.VALID, qa_sought=True)
    vouched = item.state is State.MERGED or any(map(item.has_label, VOUCHES))
    if bug or rules_for(ctx.config, ctx.repo, case.base_ref).validate_by_default:
        yield _save(ctx, await with_trust(ctx, replace(case, may_write=vouched)))


async def _refresh(ctx: Context, why: Why) -> list[Effect]:
    if ctx.item.state is State.CLOSED:
        return [Refuse("this pull request is closed, so its bug is left alone. Reopen it to have the bug checked.")]
    case, starts = await follow(ctx, await stored_case(ctx))
    return [*starts, *_sending(ctx, await with_trust(ctx, case), why)]


def _sending(ctx: Context, case: Case, why: Why) -> list[Effect]:
    case, starts = send(ctx, case, why)
    return [_save(ctx, case), *starts]


async def _awaiting(ctx: Context, serial: int) -> Case | None:
    """The case, unless the result is of an errand that has been superseded or of a pull request that has changed."""
    case = await stored_case(ctx)
    is_current = case and (case.serial, case.bug, case.base_ref) == (serial, bug_in(ctx.item.title), ctx.pull.base_ref)
    return case if is_current else None


def _with_report(case: Case, report: Report, rules_digest: str) -> Case:
    unchanged = case.report is not None and case.report.standing is report.standing
    return replace(case, report=report, rules_digest=rules_digest, quiet=case.quiet and unchanged)


def _save(ctx: Context, case: Case) -> Save:
    return Save(CaseRow.of(case, ctx.now))
