"""Keeps the comment and the two statuses true, and answers `help`."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from prowbot.api import PULL_REQUESTS, Context, Effects, Handlers, Reply, Save, SetComment, SetStatus, State, anyone
from prowbot.model.markdown import MAX_COMMENT, code, code_listing, count, listing
from prowbot.plugins.terraform.records import Stage, Stand, Survey, stands_of, survey_of
from prowbot.plugins.terraform.summary import Named, as_diff

HELP = """these are the Terraform commands. Each also works as `atlantis …`, without a slash.

| Comment | To |
| --- | --- |
| `/terraform plan` | Plan the changed projects, and lock them |
| `/terraform plan -d DIR -w WORKSPACE`, or `-p PROJECT` | Plan one |
| `/terraform plan -- -target=ADDRESS -var NAME=VALUE -destroy -refresh=false` | Plan with any of these flags |
| `/terraform apply`, also with `-d`, `-w` or `-p` | Apply the saved plans, as an approver of their directories |
| `/terraform waive`, also with `-d`, `-w` or `-p` | Merge without applying a project that cannot be, as its approver |
| `/terraform unlock` | Delete this pull request's plans and locks |"""
PLAN = "terraform/plan"
APPLY = "terraform/apply"
Verdict = tuple[str, str]  # a state and a description
ROOM = MAX_COMMENT - 1000
FOLD = "\n\n<details{open}><summary>Output</summary>\n\n```diff\n{diff}\n```\n\n{note}</details>"
CUT = "This is cut short. The log has all of it.\n\n"
FOLD_SIZE = len(FOLD) + len(CUT)
UNKNOWN = (
    "It may have changed some resources, all or none, and it will not be repeated. "
    "Look at the state, which may still be locked, then comment `/terraform plan`."
)


handlers = Handlers()


@handlers.command("/terraform help", aliases=("/atlantis help",), allow=anyone)
async def explain(ctx: Context) -> Effects:
    """List the Terraform commands and their flags."""
    yield Reply(HELP)


@handlers.rule(on=PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    if ctx.is_shadowed:
        return
    survey, stands, is_open = await survey_of(ctx), await stands_of(ctx), ctx.item.state is State.OPEN
    if survey.is_done or not is_open:  # or it would flicker at each push
        yield SetComment("terraform", comment(survey, stands, is_open, ctx.public_url))
    if not is_open:
        return

    url, said = f"{ctx.public_url}/pulls/{ctx.repo}/{ctx.item.ref.number}#terraform", []
    for context, (state, description) in verdicts(survey, stands, ctx.revision).items():
        said.append(f"{ctx.pull.head_sha} {context} {state} {description}")
        if said[-1] not in survey.statuses:
            yield SetStatus(ctx.pull.head_sha, context, state, description, url)
    if said != survey.statuses:
        yield Save(replace(survey, statuses=said))


def verdicts(survey: Survey, stands: Sequence[Stand], revision: int) -> dict[str, Verdict]:
    if not survey.is_done:
        return dict.fromkeys((PLAN, APPLY), ("pending", "Looking for projects."))
    if survey.obstacle:
        return dict.fromkeys((PLAN, APPLY), ("error", "Nothing can be planned. The Terraform comment says why."))
    if not stands:
        return {PLAN: ("success", "Nothing to plan."), APPLY: ("success", "Nothing to apply.")}
    return {PLAN: _of_plans(stands, revision), APPLY: _of_applies(stands, revision)}


def _of_plans(stands: Sequence[Stand], revision: int) -> Verdict:
    if failed := sum(stand.stage in (Stage.PLAN_FAILED, Stage.UNSUPPORTED) for stand in stands):
        return "failure", f"{count(failed, 'project')} could not be planned."
    if behind := next((stand.behind for stand in stands if stand.behind), None):
        return "pending", f"Waiting for a lock that #{behind} has."
    if any(stand.stage in (Stage.WAITING, Stage.PLANNING) for stand in stands):
        return "pending", "Planning."
    if open_ended := sum(stand.stage in (Stage.DELETED, Stage.UNDECLARED) for stand in stands):
        return "pending", f"{count(open_ended, 'project')} deleted or not declared. See the Terraform comment."
    if missing := sum(stand.revision != revision for stand in stands):
        return "pending", f"{count(missing, 'project')} not planned. Comment /terraform plan."
    return "success", _with_waivers(stands, f"{count(len(stands), 'project')} planned.")


def _of_applies(stands: Sequence[Stand], revision: int) -> Verdict:
    stages = {stand.stage for stand in stands}
    if Stage.UNKNOWN in stages:
        return "error", "The outcome of an apply is unknown."
    if Stage.APPLY_FAILED in stages:
        return "failure", "An apply failed."
    if Stage.APPLYING in stages:
        return "pending", "Applying."
    left = [stand for stand in stands if not stand.is_settled(revision)]
    if any(stand.stage in (Stage.CLEAN, Stage.APPLIED) for stand in left):
        return "pending", "After flags or an unlock, resources may differ from the code. Comment /terraform plan."
    if left:
        return "pending", f"{count(len(left), 'project')} not applied."
    return "success", _with_waivers(stands, "Applied." if Stage.APPLIED in stages else "Nothing to apply.")


def _with_waivers(stands: Sequence[Stand], otherwise: str) -> str:
    waived = sum(stand.stage is Stage.WAIVED for stand in stands)
    return f"{waived} of {count(len(stands), 'project')} waived by an approver." if waived else otherwise


def comment(survey: Survey, stands: Sequence[Stand], is_open: bool, public_url: str) -> str | None:
    notes = list(_notes(survey, stands, is_open))
    if not (stands or notes):
        return None
    opening = "\n\n".join(["### Terraform", *notes])
    heads = [_head(stand, is_open, public_url) for stand in stands]
    if len(opening) + sum(len(head) + 2 for head in heads) > ROOM:
        heads = [_brief_head(stand, public_url) for stand in stands]

    room = ROOM - len(opening) - sum(len(head) + 2 for head in heads)
    diffs = [as_diff(stand.digest.excerpt) if stand.stage is not Stage.CLEAN else "" for stand in stands]
    folds = [""] * len(stands)
    for done, place in enumerate(sorted(range(len(stands)), key=lambda place: len(diffs[place]))):
        folds[place] = _fold(stands[place], diffs[place], room // (len(stands) - done))  # the short leave the rest more
        room -= len(folds[place])
    return "\n\n".join([opening, *(head + fold for head, fold in zip(heads, folds, strict=True))])


def about_apply(stand: Stand, public_url: str) -> str:
    if stand.stage is Stage.APPLIED:
        words = [f"{stand.title} is applied.", stand.digest.totals.removeprefix("Apply complete! ")]
    elif stand.stage is Stage.UNKNOWN:
        words = [f"the outcome of applying {stand.title} is unknown.", stand.reason, UNKNOWN]
    else:
        words = [f"applying {stand.title} failed.", stand.reason, "To see what is left, comment `/terraform plan`."]
    return _joined(*words, _link(stand, public_url))


def _notes(survey: Survey, stands: Sequence[Stand], is_open: bool) -> Iterator[str]:
    if survey.obstacle and is_open:
        yield f"**Nothing can be planned.** {survey.obstacle}"
    if survey.deleted:
        yield (
            f"**Deleted:** {code_listing(survey.deleted)}. Deleting a project's code destroys none of its resources. "
            "If it only moved, and the new directory uses the same state, do not destroy it: waive it."
        )
    if deleted := [f"the {stand.deleted} of {stand.title}" for stand in stands if stand.deleted]:
        yield f"Deleted, as this is no longer open: {listing(deleted, limit=50)}."


def _head(stand: Stand, is_open: bool, public_url: str) -> str:
    digest = stand.digest
    name = f"{code(stand.name, 60)}: " if stand.name else ""
    lines = [
        f"#### {name}{code(stand.dir, 100)}, workspace {code(stand.workspace)}",
        _joined(_outcome(stand), stand.reason, _advice(stand) if is_open else "", _link(stand, public_url)),
        f"Planned with {code(shlex.join(stand.flags), 2500)}." if stand.flags else "",
        _called_out("Replaces", digest.replaced),
        _called_out("Destroys", digest.destroyed),
    ]
    return "\n\n".join(filter(None, lines))


def _brief_head(stand: Stand, public_url: str) -> str:
    replaced = stand.digest.replaced.count
    warnings = [f"It replaces {replaced:,}." if replaced else "", "It has flags." if stand.flags else ""]
    return _joined(f"{stand.title}:", _outcome(stand), *warnings, _link(stand, public_url))


def _outcome(stand: Stand) -> str:
    totals = stand.digest.totals
    match stand.stage:
        case Stage.WAITING if stand.behind:
            return f"**Locked by #{stand.behind}.** It is planned as soon as its turn comes."
        case Stage.WAITING | Stage.PLANNING:
            return "**Planning…**"
        case Stage.PLANNED:
            return f"**{totals or 'Only outputs change.'}**"
        case Stage.APPLYING:
            return _joined(f"**Applying…** for {code(stand.applied_by)}.", totals)
        case Stage.APPLIED:
            return _joined(f"**Applied** for {code(stand.applied_by)}.", totals.removeprefix("Apply complete! "))
    return f"**{stand.stage.capitalize()}.**"


def _advice(stand: Stand) -> str:
    waiver = f"To merge without applying it, an approver comments {code(stand.command('waive'), 400)}."
    match stand.stage:
        case Stage.PLANNED:
            return f"To apply it, an approver comments {code(stand.command('apply'), 400)}."
        case Stage.DELETED:
            return f"To plan the destruction of its resources, comment {code(stand.command('plan'), 400)}. {waiver}"
        case Stage.UNDECLARED:
            return f"To have it planned, add it to `projects` in `atlantis.yaml`, in this pull request. {waiver}"
        case Stage.UNSUPPORTED:
            return waiver
        case Stage.CLEAN | Stage.APPLIED if not (stand.has_plain_flags and stand.has_lock):
            cause = "has been unlocked" if stand.has_plain_flags else "had flags"
            return f"It {cause}, so the status waits for a new {code(stand.command('plan'), 400)}."
        case Stage.UNPLANNED | Stage.PLAN_FAILED | Stage.APPLY_FAILED:
            return f"To plan it, comment {code(stand.command('plan'), 400)}."
        case Stage.UNKNOWN:
            return UNKNOWN
    return ""


def _called_out(verb: str, named: Named) -> str:
    if not named.count:
        return ""
    more = [f"{named.count - len(named.first):,} more"] if named.count > len(named.first) else []
    addresses = listing([*(code(address, 120) for address in named.first), *more], limit=len(named.first) + 1)
    return f":warning: **{verb} {count(named.count, 'resource')}:** {addresses}"


def _fold(stand: Stand, diff: str, room: int) -> str:
    room -= FOLD_SIZE
    if not diff or room < 100:
        return ""
    is_cut = stand.digest.is_cut or len(diff) > room
    return FOLD.format(open=" open" if stand.stage.is_failure else "", diff=diff[:room], note=CUT if is_cut else "")


def _link(stand: Stand, public_url: str) -> str:
    return f"[Whole log]({public_url}/runs/{stand.run})" if stand.has_log else ""


def _joined(*words: str) -> str:
    return " ".join(filter(None, words))
