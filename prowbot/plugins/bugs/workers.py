"""The workers that read and change bugs in the tracker. Each is safe to repeat from any point."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from http import HTTPStatus

import structlog

from prowbot.api import Config, Effects, Emit, Handlers, ItemRef, Refused, State, TaskContext, Unavailable, names_repo
from prowbot.engine.repos.table import renames
from prowbot.model.bugs import Bug, BugState, NoBug
from prowbot.model.errors import Unreadable
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.bugs.options import RECHECKS, rules_for, rules_of_named_branches
from prowbot.plugins.bugs.rules import Bugs, BugValidity, Report, validate
from prowbot.plugins.bugs.tasks import (
    AdvanceMergedBug,
    BugCloned,
    BugHandled,
    BugRechecked,
    BugTask,
    CloneBug,
    ReleaseBug,
    SweepBugs,
    ValidateBug,
)
from prowbot.plugins.bugs.titles import bug_in
from prowbot.plugins.bugs.tracked_bug import TrackedBug, TrackedBugRow, load_idle_bugs
from prowbot.plugins.jobs.runs.ownership import load_secrets_wait
from prowbot.trackers import Tracker

MAX_LINKED_PULLS = 50

TASK_TIMEOUT = timedelta(hours=1)  # after this long, a sweep assumes that a task's result was lost

_UNREADABLE = (BugValidity.MISSING, BugValidity.FORBIDDEN)

log = structlog.get_logger()

handlers = Handlers()


class BugUpdate:
    """One task's changes to a bug, with the sentences that report them on the pull request."""

    def __init__(self, ctx: TaskContext, task: BugTask) -> None:
        self.tracker = require_tracker(ctx.services.tracker)
        self.rules = rules_for(ctx.config, task.ref.repo, task.base_ref)
        self.done: list[str] = []
        self.remarks: list[str] = []
        self._ctx = ctx
        self._task = task

    async def usable_bug(self) -> Bug | None:
        bug = await self.tracker.bug(self._task.bug)
        return bug if isinstance(bug, Bug) and not self.rules.forbids(bug) else None

    async def links(self, bug: Bug) -> tuple[list[ItemRef], list[ItemRef]]:
        """Return the bug's links to this pull request, as Bugzilla stores them, and its links to other pull requests.

        A link keeps the name that its repository had at the time, so the others are given their current names.
        """
        current_names = await self._ctx.query(renames)
        own, others = [], []
        for link in bug.pulls:
            pull = ItemRef(current_names.get(link.repo.lower(), link.repo), link.number)
            if str(pull).lower() == str(self._task.ref).lower():
                own.append(link)
            else:
                others.append(pull)
        return own, others

    async def link(self, bug: Bug) -> None:
        if self.rules.add_external_link:
            own, _ = await self.links(bug)
            if own or await self.attempt(bug, "linked", partial(self.tracker.link, bug, self._task.ref)):
                self.done.append("The bug is linked to this pull request.")

    async def move(self, bug: Bug, state: BugState, private_note: str | None = None) -> Bug:
        if state.matches(bug.state):
            return bug
        if not await self.attempt(bug, "moved", partial(self.tracker.move, bug, state, private_note)):
            return bug
        self.done.append(f"It was moved to {code(str(state))}." if self.rules.may_describe(bug) else "It was moved on.")
        return replace(bug, state=BugState(state.status or bug.state.status, state.resolution or bug.state.resolution))

    async def attempt(self, bug: Bug, what: str, write: Callable[[], Awaitable[None]]) -> bool:
        """Make one change to the bug. If it is refused, add a remark and return False."""
        try:
            await self.check_may_write()
            await write()
        except Refused as refusal:
            self.remarks.append(self.describe_refusal(bug, what, refusal))
            return False
        return True

    async def check_may_write(self) -> None:
        """Refuse to use the operator's API key for a transferred repository until the config confirms its new owner."""
        wait = await self._ctx.query(partial(load_secrets_wait, config=self._ctx.config, name=self._task.ref.repo))
        if wait and wait.is_transfer:
            cause = "this repository was transferred, and the bot's config has yet to confirm its new owner"
            raise Refused(cause, HTTPStatus.FORBIDDEN)

    def describe_refusal(self, bug: Bug, what: str, refusal: Refused) -> str:
        why = code(str(refusal), 400) if self.rules.may_describe(bug) else "Bugzilla refused"
        return f"It could not be {what}: {why}."

    def result(self) -> BugHandled:
        return BugHandled(serial=self._task.serial, done=tuple(self.done), remarks=tuple(self.remarks))


@handlers.worker
async def validate_bug(ctx: TaskContext, task: ValidateBug) -> Effects:
    if await _is_superseded(ctx, task):
        return
    update = BugUpdate(ctx, task)
    bug = await update.tracker.bug(task.bug)
    bugs = await with_dependencies(update.tracker, {task.bug: bug})
    if await _is_superseded(ctx, task):  # Bugzilla may have been slow
        return
    report = report_on(task.bug, bugs, ctx.config, task.ref.repo, task.base_ref)

    qa_login = None
    is_valid = report.standing is BugValidity.VALID
    if isinstance(bug, Bug) and is_valid:
        if task.link:
            await update.link(bug)
        if task.move and update.rules.state_after_validation and task.move_only_from in (None, bug.state):
            bug = bugs[bug.id] = await update.move(bug, update.rules.state_after_validation)
            report = report_on(task.bug, bugs, ctx.config, task.ref.repo, task.base_ref)
        if task.seek_qa and bug.qa_email and update.rules.may_describe(bug):
            qa_login = await _find_qa_login(ctx, task.ref, bug.qa_email)
    if task.qa_asked_for and not qa_login:
        update.remarks.append(f"No review was requested from QA, because {_why_no_qa(bug, is_valid, update)}.")

    result = replace(update.result(), report=report, rules_digest=update.rules.digest, advanced=is_valid and task.link)
    state = task.move_only_from or (bug.state if isinstance(bug, Bug) else None)
    yield Emit(task.ref, replace(result, state=state, qa_sought=is_valid and task.seek_qa, qa_login=qa_login))


@handlers.worker
async def advance_merged_bug(ctx: TaskContext, task: AdvanceMergedBug) -> Effects:
    update = BugUpdate(ctx, task)
    goal = update.rules.state_after_merge
    bug = await update.usable_bug()
    if not bug:
        update.remarks.append("It was not moved after the merge, because it cannot be read or may not be used here.")
    elif goal and not goal.matches(bug.state):
        objection = _why_not_moved(bug, update)
        if not objection:
            await update.link(bug)
            objection = await _describe_unmerged(ctx, bug, update)
        if objection:
            update.remarks.append(f"It was not moved after the merge{objection}. `/bugzilla refresh` tries again.")
        else:
            bug = await update.move(bug, goal)
    yield Emit(task.ref, replace(update.result(), finished=bool(bug and goal and goal.matches(bug.state))))


@handlers.worker
async def release_bug(ctx: TaskContext, task: ReleaseBug) -> Effects:
    update = BugUpdate(ctx, task)
    bug = await update.usable_bug()
    own, others = await update.links(bug) if bug else ([], [])
    if bug and own:
        # The link is removed last: after a crash, it shows that there is still something to do.
        goal = update.rules.state_after_close
        if goal and bug.is_open and not others:
            why = "was closed without being merged" if task.abandoned else "no longer names it"
            await update.move(bug, goal, f"Its last pull request, {task.ref}, {why}.")
        if all([await update.attempt(bug, "unlinked", partial(update.tracker.unlink, bug, link)) for link in own]):
            update.done.append("The bug is no longer linked to this pull request.")
    if task.abandoned:
        yield Emit(task.ref, update.result())


@handlers.worker
async def clone_bug(ctx: TaskContext, task: CloneBug) -> Effects:
    if await _is_superseded(ctx, task):
        return
    update = BugUpdate(ctx, task)
    target = update.rules.target_release
    bug = await update.usable_bug() if await _parents_bug(ctx, task) == task.bug else None
    made = remark = None
    if bug and not target:
        remark = f"It was not cloned, because the rules of {code(task.base_ref)} have no `target_release`."
    elif bug and target and bug.target_release != target:
        try:
            await update.check_may_write()
            made = (await update.tracker.clone(bug, target)).id
        except Refused as refusal:
            remark = f"{update.describe_refusal(bug, 'cloned', refusal)} Clone it by hand and change the title."
    yield Emit(task.ref, BugCloned(serial=task.serial, clone=made, remark=remark))


async def _is_superseded(ctx: TaskContext, task: BugTask) -> bool:
    return any(row.tracked.serial != task.serial for row in await ctx.records(TrackedBugRow, task.ref))


async def _parents_bug(ctx: TaskContext, task: CloneBug) -> str | None:
    try:
        return bug_in((await ctx.reader(task.ref.repo).items.pull(task.parent)).title)
    except Refused as refusal:
        if refusal.status != HTTPStatus.NOT_FOUND:
            raise
        return None


def _why_no_qa(bug: Bug | NoBug, is_valid: bool, update: BugUpdate) -> str:
    if isinstance(bug, NoBug) or not is_valid:
        return "the bug is not valid"
    if not update.rules.may_describe(bug):
        return "the bug is private"
    if not bug.qa_email:
        return "the bug has no QA contact"
    return "a search of GitHub did not find exactly one account that shows the QA contact's address"


def _why_not_moved(bug: Bug, update: BugUpdate) -> str | None:
    rules = update.rules
    if rules.allowed_states and not any(state.matches(bug.state) for state in rules.allowed_states):
        why = f"it is {code(str(bug.state))}, not {code_listing(map(str, rules.allowed_states), 'or')}"
    elif rules.target_release not in (None, bug.target_release):
        why = f"it targets {code(bug.target_release or 'no release')}, not {code(rules.target_release or '')}"
    else:
        return None
    return f", because {why if rules.may_describe(bug) else 'it does not meet the rules of this branch'}"


async def _describe_unmerged(ctx: TaskContext, bug: Bug, update: BugUpdate) -> str | None:
    """Say which other pull requests of the bug must merge first, if any.

    Those in repositories that the bot does not serve are left out, because no webhook would report their merge.
    """
    _, others = await update.links(bug)
    siblings = [pull for pull in others if ctx.config.plugins_for(pull.repo)]
    if len(siblings) > MAX_LINKED_PULLS:
        return f", because it is linked to more than {MAX_LINKED_PULLS} pull requests"
    unmerged = [str(pull) for pull in siblings if not await _has_merged(ctx, pull)]
    if not unmerged:
        return None
    which = code_listing(unmerged) if update.rules.may_describe(bug) else "its other pull requests"
    return f": {which} must first merge or be unlinked"


async def _has_merged(ctx: TaskContext, pull: ItemRef) -> bool:
    try:
        return (await ctx.reader(pull.repo).items.pull(pull.number)).state is State.MERGED
    except Refused:
        return False


async def _find_qa_login(ctx: TaskContext, ref: ItemRef, email: str) -> str | None:
    try:
        return await ctx.reader(ref.repo).search.login_with(email)
    except (Unavailable, Refused, Unreadable) as error:  # optional, so it must not hold up the verdict
        log.warning("cannot look up a QA contact", cause=type(error).__name__)
        return None


def require_tracker(tracker: Tracker | None) -> Tracker:
    if tracker is None:
        raise Unavailable("the bot has no Bugzilla to ask: its operator must set PROWBOT_BUGZILLA_URL")
    return tracker


async def with_dependencies(tracker: Tracker, bugs: Bugs) -> dict[str, Bug | NoBug]:
    wanted = {each for bug in bugs.values() if isinstance(bug, Bug) for each in bug.depends_on} - bugs.keys()
    return {**(await tracker.bugs(sorted(wanted)) if wanted else {}), **bugs}


def report_on(bug: str, bugs: Bugs, config: Config, repo: str, branch: str) -> Report:
    """Validate a bug against the configured rules of a branch."""
    others = {name: rules for name, rules in rules_of_named_branches(config, repo).items() if name != branch}
    return validate(bug, bugs, rules_for(config, repo, branch), others)


handlers.repeat(SweepBugs(), every=lambda config: config.options(RECHECKS, "*").every)


@handlers.worker
async def sweep_bugs(ctx: TaskContext, task: SweepBugs) -> Effects:
    """Read the bugs of all open pull requests in batches, and send an event only where a verdict has changed."""
    idle = await ctx.query(partial(load_idle_bugs, overdue=ctx.now - TASK_TIMEOUT))
    tracked_bugs = {ref: tracked for ref, tracked in idle.items() if _is_due(ctx, ref, tracked)}
    if not tracked_bugs:
        return
    tracker = require_tracker(ctx.services.tracker)
    found = await tracker.bugs(sorted({tracked.bug for tracked in tracked_bugs.values() if tracked.bug}))

    # A batch does not say why a bug is absent. Ask about each bug that was readable until now.
    for tracked in tracked_bugs.values():
        if tracked.bug and found[tracked.bug] is NoBug.UNSEEN and tracked.validity not in _UNREADABLE:
            found[tracked.bug] = await tracker.bug(tracked.bug)
    bugs = await with_dependencies(tracker, found)

    changed_by_rules = 0
    for ref, tracked in tracked_bugs.items():
        if not tracked.bug or bugs[tracked.bug] is NoBug.UNSEEN:
            continue
        digest = rules_for(ctx.config, ref.repo, tracked.base_ref).digest
        report = report_on(tracked.bug, bugs, ctx.config, ref.repo, tracked.base_ref)
        if _is_changed_by_rules(tracked, report, digest):
            changed_by_rules += 1
            if changed_by_rules > ctx.config.options(RECHECKS, ref.repo).max_changed_by_rules:
                continue
        if (report, digest) != (tracked.report, tracked.rules_digest) or tracked.pending or tracked.trouble:
            yield Emit(ref, BugRechecked(serial=tracked.serial, report=report, rules_digest=digest))


async def recheck(ctx: TaskContext, ref: ItemRef) -> BugRechecked | None:
    """Check one pull request's bug now. Return None if its verdict is manual, or `keep_verdicts` protects it."""
    tracked = next((row.tracked for row in await ctx.records(TrackedBugRow, ref)), None)
    if not (tracked and tracked.bug and _is_due(ctx, ref, tracked)) or tracked.ruling:
        return None
    tracker = require_tracker(ctx.services.tracker)
    bugs = await with_dependencies(tracker, {tracked.bug: await tracker.bug(tracked.bug)})
    report = report_on(tracked.bug, bugs, ctx.config, ref.repo, tracked.base_ref)
    digest = rules_for(ctx.config, ref.repo, tracked.base_ref).digest
    return BugRechecked(serial=tracked.serial, report=report, rules_digest=digest)


def _is_changed_by_rules(tracked: TrackedBug, report: Report, digest: str) -> bool:
    """Say whether new rules, not the bug, changed the report. A new branch can change `valid_for`."""
    if tracked.report is None or report == tracked.report:
        return False
    return digest != tracked.rules_digest or replace(report, valid_for=tracked.report.valid_for) == tracked.report


def _is_due(ctx: TaskContext, ref: ItemRef, tracked: TrackedBug) -> bool:
    """Say whether a bug may be rechecked: the plugin is on, and `keep_verdicts` does not protect its verdict."""
    if "bugzilla" not in ctx.config.plugins_for(ref.repo):
        return False
    keeps_verdicts = names_repo(ctx.config.options(RECHECKS, ref.repo).keep_verdicts, ref.repo)
    return not (keeps_verdicts and tracked.has_outdated_rules(ctx.config, ref.repo))
