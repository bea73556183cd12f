"""Why a pull request cannot merge. Each check is pure, and knows nothing of the others."""

from collections.abc import Iterator

from prowbot.model.markdown import code, code_listing, count
from prowbot.model.runs import RunState
from prowbot.owners import suggest
from prowbot.plugins.blockers.blocker import Blocker, Kind
from prowbot.plugins.blockers.labels import HOLD, WORK_IN_PROGRESS, about_unwanted, blocks_by_convention
from prowbot.plugins.blockers.situation import Situation


def find_blockers(situation: Situation) -> list[Blocker]:
    found = [blocker for check in (_holds, _draft, _labels, _lgtm, _approval, _jobs) for blocker in check(situation)]
    return sorted(found, key=lambda blocker: list(Kind).index(blocker.kind))


def _holds(situation: Situation) -> Iterator[Blocker]:
    for hold in situation.holds:
        who = f"{code(hold.subject)} has put it on hold" if hold.subject else "It is on hold"
        why = f"{who}: {code(hold.note)}." if hold.note else f"{who}."
        yield Blocker(Kind.HOLD, why, "Once that is settled, lift the hold.", "/hold cancel", hold.url)


def _draft(situation: Situation) -> Iterator[Blocker]:
    if situation.item.pull and situation.item.pull.draft:
        yield Blocker(Kind.DRAFT, "It is a draft.", "Mark it as ready for review.")


def _labels(situation: Situation) -> Iterator[Blocker]:
    item = situation.item
    explained = {HOLD: bool(situation.holds), WORK_IN_PROGRESS: bool(item.pull and item.pull.draft)}
    for label in sorted(item.labels):
        if blocks_by_convention(label) and not explained.get(label.lower()):
            yield about_unwanted(label)


def _lgtm(situation: Situation) -> Iterator[Blocker]:
    item = situation.item
    if "lgtm" in situation.plugins and not item.has_label("lgtm"):
        asked = sorted({*item.assignees, *(item.pull.reviewers if item.pull else ())} - {item.author})
        who = f"Ask {code_listing(asked, 'or', 4)}, or another reviewer." if asked else "Ask a reviewer with `/cc`."
        yield Blocker(Kind.LGTM, "No reviewer has given `lgtm` to this commit.", who, "/lgtm")


def _approval(situation: Situation) -> Iterator[Blocker]:
    item, verdict = situation.item, situation.verdict
    if not verdict or verdict.approved:
        return
    if not verdict.all_files_listed:
        yield Blocker(Kind.APPROVAL, "The changed files are not all known yet.", "Wait until they have been listed.")
    if not verdict.coverage.approved:
        files = len(verdict.coverage.unapproved_files)
        people = suggest(verdict.coverage, author=item.author, assignees=item.assignees, seed=item.ref.number).everyone
        who = f"Ask {code_listing(people)}." if people else "The approval comment says who can give it."
        why = f"{count(files, 'changed file')} {'lacks' if files == 1 else 'lack'} an owner's approval."
        yield Blocker(Kind.APPROVAL, why if files else "It changes no file.", who, "/approve")
    if verdict.issue and not verdict.issue.holds:
        remedy = "Name one in the description, or have an approver waive that."
        yield Blocker(Kind.APPROVAL, "It names no issue.", remedy, "/approve no-issue")


def _jobs(situation: Situation) -> Iterator[Blocker]:
    for run in situation.runs:
        if not run.required or run.state is RunState.SUCCESS:
            continue
        name, link = code(run.context or run.job), f"/runs/{run.run}"
        if run.state.is_final:
            why = f"{name} {'was aborted' if run.state is RunState.ABORTED else 'failed'}."
            yield Blocker(Kind.FAILING, why, "Push a fix, or run it again.", run.rerun_command or "/retest", link)
        else:
            yield Blocker(Kind.TESTING, f"{name} is {run.state}.", "Wait for it.", link=link)
