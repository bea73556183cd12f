"""Why a pull request cannot merge. Each check is pure, and knows nothing of the others."""

from collections.abc import Iterator

from prowbot.model.markdown import code, code_listing, count, listing
from prowbot.plugins.merge.blockers import jobs_and_checks, queries
from prowbot.plugins.merge.blockers.blocker import Blocker, Kind
from prowbot.plugins.merge.blockers.labels import HOLD, about_unwanted
from prowbot.plugins.merge.blockers.merge_facts import Situation
from prowbot.plugins.merge.blockers.shared_head import held_back_statuses

_ORDER = list(Kind)


def find_blockers(situation: Situation) -> tuple[Blocker, ...]:
    checks = (
        _trouble,
        _unreadable_checks,
        _parking,
        _holds,
        _draft,
        _methods,
        queries.unmet,
        _change_requests,
        jobs_and_checks.our_runs,
        jobs_and_checks.owed_jobs,
        jobs_and_checks.other_checks,
        jobs_and_checks.absent_checks,
        jobs_and_checks.silence,
        _halts,
        _stack,
        _githubs_queue,
    )
    found = [blocker for check in checks for blocker in check(situation)]
    found = found or list(held_back_statuses(situation))  # only then, or neither pull request would get its jobs run
    return tuple(sorted(found, key=lambda blocker: _ORDER.index(blocker.kind)))


def troubles(stalled: tuple[str, ...], dead_letters: int) -> Iterator[Blocker]:
    for plugin in stalled:
        yield Blocker(Kind.STUCK, f"The {code(plugin)} plugin is waiting to try again.", "It does so by itself.")
    if dead_letters:
        why = f"{count(dead_letters, 'event')} could not be handled."
        yield Blocker(Kind.STUCK, why, "An admin can retry or discard that.", link="/dead-letters")


def _trouble(situation: Situation) -> Iterator[Blocker]:
    return troubles(situation.stalled, situation.dead_letters)


def _unreadable_checks(situation: Situation) -> Iterator[Blocker]:
    if situation.survey_refusal is not None:
        why = f"GitHub does not let the bot read the checks: {code(situation.survey_refusal)}."
        yield Blocker(Kind.STUCK, why, "An admin can run `prowbot doctor`. A fine-grained token cannot read them.")


def _parking(situation: Situation) -> Iterator[Blocker]:
    parked = situation.candidate
    if parked.parked_why and parked.parked_until and situation.now < parked.parked_until:
        yield Blocker(Kind.PARKED, parked.parked_why, parked.parked_remedy, "/requeue", until=parked.parked_until)


def _holds(situation: Situation) -> Iterator[Blocker]:
    """Whatever the queries say: nobody who types `/hold` expects a merge."""
    for hold in situation.holds:
        who = f"{code(hold.subject)} has put it on hold" if hold.subject else "It is on hold"
        why = f"{who}: {code(hold.note)}." if hold.note else f"{who}."
        yield Blocker(Kind.HOLD, why, "Once that is settled, lift the hold.", "/hold cancel", hold.url)
    if situation.item.has_label(HOLD) and not situation.holds:
        yield about_unwanted(HOLD)


def _draft(situation: Situation) -> Iterator[Blocker]:
    if situation.pull.draft:
        yield Blocker(Kind.DRAFT, "It is a draft.", "Mark it as ready for review.")


def _methods(situation: Situation) -> Iterator[Blocker]:
    if len(situation.method_labels) > 1:
        why = f"{code_listing(situation.method_labels)} ask for different ways to merge."
        yield Blocker(Kind.LABEL, why, "Remove all but one.")


def _change_requests(situation: Situation) -> Iterator[Blocker]:
    commands = [f"/{plugin}" for plugin in ("lgtm", "approve") if plugin in situation.plugins]
    by_comment = f" or comment {code_listing(commands, 'or')}" if commands else ""
    remedy = f"Ask them to approve{by_comment}, or have their review dismissed."
    for request in situation.change_requests:
        yield Blocker(Kind.CHANGES, f"{code(request.reviewer)} has requested changes.", remedy, link=request.url)


def _halts(situation: Situation) -> Iterator[Blocker]:
    branch = code(situation.pull.base_ref)
    if pause := situation.pause:
        reason = f": {code(pause.reason)}" if pause.reason else ""
        yield Blocker(Kind.HALTED, f"Merging into {branch} is paused{reason}.", "An admin can resume it.")
    if issues := [f"#{number}" for number in situation.blocker_issues]:
        yield Blocker(Kind.HALTED, f"Merging into {branch} is blocked by {listing(issues)}.", "Settle and close that.")
    yield from map(queries.about_typo, situation.typos)
    if situation.former_name:
        why = f"The bot's config still has the former name {code(situation.former_name)}, so rules may be missing."
        yield Blocker(Kind.HALTED, why, "An admin must update the config. `prowbot doctor` says where.")


def _stack(situation: Situation) -> Iterator[Blocker]:
    """GitHub merges a stacked pull request only together with all that lie below it (github/gh-stack#321).

    An upper one is judged by the OWNERS and the jobs of the branch below it, so it is not ready for the stack's base.
    """
    pull = situation.pull
    if pull.stack_base and pull.stack_base != pull.base_ref:
        why = f"Merging it would also merge the pull requests below it in its stack into {code(pull.stack_base)}."
        yield Blocker(Kind.GITHUB, why, "Have those merged first, from the bottom up.")
    elif pull.stack_base and situation.bot_merges:
        why = "It is in a stack, and the bot merges no stacked pull request."
        yield Blocker(Kind.GITHUB, why, "Unstack it on GitHub, or ask a maintainer to merge it.")


def _githubs_queue(situation: Situation) -> Iterator[Blocker]:
    """GitHub would refuse the merge with "Changes must be made through the merge queue" (chdsbd/kodiak#923)."""
    if situation.survey and situation.survey.rules.has_merge_queue and situation.bot_merges:
        why = f"{code(situation.pull.base_ref)} takes changes only through GitHub's own merge queue."
        remedy = "Ask a maintainer to add it there. An admin can set `merge.status_only`, or let the bot bypass that."
        yield Blocker(Kind.GITHUB, why, remedy)
