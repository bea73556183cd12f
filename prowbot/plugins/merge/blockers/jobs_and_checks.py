"""Which of a head's jobs and checks stand in the way. Our own jobs are judged by our records, never by a status."""

from collections.abc import Iterator
from datetime import datetime

from prowbot.formats.durations import show_duration
from prowbot.model.checks import Check, CheckSource, CheckState
from prowbot.model.markdown import code
from prowbot.model.runs import RunState
from prowbot.plugins.merge.blockers.blocker import Blocker, Kind
from prowbot.plugins.merge.blockers.merge_facts import Situation
from prowbot.plugins.merge.config.options import CONTEXT
from prowbot.plugins.merge.requirements import NO_RULES, Requirements

PLAN = "terraform/plan"
APPLY = "terraform/apply"


def our_runs(situation: Situation) -> Iterator[Blocker]:
    requirements = _requirements(situation)
    for run in situation.runs:
        if not run.context or run.state is RunState.SUCCESS or not requirements.must_pass(run.context, run.required):
            continue
        name, link = code(run.context), f"/runs/{run.run}"
        if run.needs_writer:
            remedy = "Ask someone with write access to read this commit and start it."
            yield Blocker(Kind.FAILING, f"{name} has not run, as it uses secrets.", remedy, run.rerun_command, link)
        elif run.state.is_final:
            why = f"{name} {'was aborted' if run.state is RunState.ABORTED else 'failed'}."
            yield Blocker(Kind.FAILING, why, "Push a fix, or run it again.", run.rerun_command or "/retest", link)
        else:
            yield Blocker(Kind.RUNNING, f"{name} is {run.state}.", "Wait for it.", link=link)


def owed_jobs(situation: Situation) -> Iterator[Blocker]:
    survey = situation.survey
    if not (survey and situation.runs_jobs):
        return
    called_for = {job.context for job in survey.owed_jobs}
    wanted = (called_for | _requirements(situation).demanded) - {run.context for run in situation.runs}
    owed = {job.context: job for job in situation.jobs if job.context in wanted}
    if not survey.is_trusted and (owed or survey.has_own_jobs):
        why = "Its jobs have not run, because its author is not trusted to run them."
        yield Blocker(Kind.CHECKING, why, "Ask a member to look at it first.", "/ok-to-test")
        return
    for context, job in owed.items():
        kind = Kind.OWED if context in called_for else Kind.CHECKING
        yield Blocker(kind, f"{code(context)} has not run on this commit.", "Start it.", job.rerun_command)


def other_checks(situation: Situation) -> Iterator[Blocker]:
    for check in _requirements(situation).unmet(_others(situation), situation.runs_jobs):
        name = f"The workflow {code(check.name)}" if check.source is CheckSource.WORKFLOW else code(check.name)
        if is_terraform(situation, check):
            yield terraform_blocker(situation, check)
        elif check.is_substitute:
            why = f"{name} shows an override, a skip or a result that does not hold for this pull request."
            yield Blocker(Kind.FAILING, why, "Run it again, or ask an admin to override it.", link=check.url)
        elif check.state is CheckState.FAILED:
            yield Blocker(Kind.FAILING, f"{name} failed.", "Push a fix, or run it again.", link=check.url)
        else:
            yield _waiting(situation, f"{name} has not finished", check.at, check.url)


def is_terraform(situation: Situation, check: Check) -> bool:
    return "terraform" in situation.plugins and check.name in (PLAN, APPLY)


def terraform_blocker(situation: Situation, check: Check) -> Blocker:
    name = code(check.name)
    if check.state is CheckState.FAILED:
        remedy = "Read the Terraform comment, then plan again."
        return Blocker(Kind.FAILING, f"{name} failed.", remedy, "/terraform plan", check.url)
    if any(other.name == PLAN and other.state is CheckState.PASSED for other in situation.checks):
        remedy = "Once this is approved, an approver of the projects applies the plans."
        return Blocker(Kind.CHECKING, f"{name} waits for an apply.", remedy, "/terraform apply", check.url)
    remedy = "The Terraform comment says whether one is running, needs a lock or has to be asked for."
    return Blocker(Kind.CHECKING, f"{name} waits for a plan.", remedy, link=check.url)


def absent_checks(situation: Situation) -> Iterator[Blocker]:
    if not situation.survey:
        return
    theirs = () if situation.runs_jobs else situation.survey.owed_jobs
    wanted = _requirements(situation).demanded | {job.context for job in theirs}
    present = {check.name for check in _others(situation) if check.source is not CheckSource.WORKFLOW}
    for name in sorted(wanted - (present - situation.survey.unreported) - _ours(situation)):
        what = "from one App, which has not reported" if name in present else "and has not reported"
        yield _waiting(situation, f"{code(name)} is required {what}", None, None)


def silence(situation: Situation) -> Iterator[Blocker]:
    """Wait out the settle time: until the slowest check has appeared, a commit looks as if it had passed them all.

    This is said only once no check or job is left to wait for, which saves writing the status again.
    """
    settle_time = situation.options.settle_time
    until = situation.candidate.head_seen_at + settle_time
    if not situation.survey or situation.now >= until:
        return
    if not any(any(find(situation)) for find in (our_runs, owed_jobs, other_checks, absent_checks)):
        remedy = f"Wait: they are given {show_duration(settle_time)} to do so."
        yield Blocker(Kind.CHECKING, "More checks may yet appear on this commit.", remedy, until=until)


def _waiting(situation: Situation, what: str, since: datetime | None, link: str | None) -> Blocker:
    timeout = situation.options.check_timeout
    until = (since or situation.candidate.head_seen_at) + timeout
    if situation.now < until:
        return Blocker(Kind.CHECKING, f"{what}.", "Wait for it.", link=link, until=until)
    remedy = "It seems to hang. Start it again where it runs, or push."
    return Blocker(Kind.FAILING, f"{what} within {show_duration(timeout)}.", remedy, link=link)


def _requirements(situation: Situation) -> Requirements:
    by_github = situation.survey.rules if situation.survey else NO_RULES
    return Requirements(situation.policy, situation.jobs, by_github)


def _ours(situation: Situation) -> set[str | None]:
    if not situation.runs_jobs:
        return set()
    return {*(job.context for job in situation.jobs), *(run.context for run in situation.runs if not run.waived)}


def _others(situation: Situation) -> list[Check]:
    ignored = {CONTEXT, *_ours(situation)}
    return [check for check in situation.checks if not (check.source is CheckSource.STATUS and check.name in ignored)]
