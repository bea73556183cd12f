"""From a push or a command to a plan: whose code may run, claiming the lock, and starting once it is ours."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    Context,
    Effect,
    Effects,
    Event,
    Handlers,
    Opened,
    Pushed,
    ReadyForReview,
    Refuse,
    Reopened,
    Reply,
    Retargeted,
    Save,
    StartTask,
    State,
    facts,
)
from prowbot.engine.commands.replies import once
from prowbot.model.markdown import code_listing
from prowbot.model.stored import to_json
from prowbot.plugins.jobs.runs.record import NOT_RUN
from prowbot.plugins.jobs.trigger.code_trust import is_writers_code, record_pusher, vouch
from prowbot.plugins.jobs.trigger.trust import refuse_changed_head, trusted
from prowbot.plugins.terraform.arguments import BadArguments, Wish, read_wish
from prowbot.plugins.terraform.atlantis_yaml import FILE
from prowbot.plugins.terraform.locks import LocksChanged, RecheckLocks, SettleLocks, locks_in
from prowbot.plugins.terraform.permissions import may_be_planned, obstacle_to_planning
from prowbot.plugins.terraform.projects import MAX_PROJECTS, ApplyRules, Project
from prowbot.plugins.terraform.records import (
    SURVEY_VERSION,
    Stage,
    Stand,
    Survey,
    stands_of,
    survey_of,
    unmerged_applier,
)
from prowbot.plugins.terraform.runs import RunPlan, TerraformEnded, TerraformStarted, checkout_of
from prowbot.plugins.terraform.scan import FindProjects, ProjectsFound
from prowbot.plugins.terraform.summary import Digest

UNTRUSTED = "Someone with write access must read this commit first."
ABOUT_TRUST = (
    "Terraform was not planned, because a plan runs this pull request's code with real credentials. "
    "Someone with write access who has read the code can comment `/terraform plan`, which holds for one commit."
)


handlers = Handlers()
handlers.listen(Opened, Pushed, on=OPEN_PULL_REQUESTS)(record_pusher)


@handlers.command(
    "/terraform plan [FLAGS...]",
    aliases=("/atlantis plan",),
    on=OPEN_PULL_REQUESTS,
    allow=trusted,
    needs=[facts.fresh_pull],
)
async def plan(ctx: Context, flags: str) -> Effects:
    """Plan the changed projects, or `-d DIR`, `-w WORKSPACE` or `-p PROJECT`. `atlantis plan` needs no slash."""
    try:
        wish = read_wish(flags)
    except BadArguments as fault:
        yield Refuse(f"nothing was planned, because {fault}.")
        return
    if ctx.is_shadowed:
        yield Refuse(NOT_RUN)
        return
    if ctx.moved_since and not await is_writers_code(ctx):
        yield refuse_changed_head(ctx)
        return

    vouching = [] if ctx.moved_since else await vouch(ctx, ctx.actor)
    if not (vouching or await may_be_planned(ctx)):
        yield Refuse(ABOUT_TRUST)
        return
    for effect in (*vouching, look_for_projects(ctx, wish=wish)):
        yield effect


@handlers.listen(Opened, Reopened, ReadyForReview, Pushed, Retargeted, on=OPEN_PULL_REQUESTS)
async def on_new_code(ctx: Context, event: Event) -> Effects:
    for effect in await start_over(ctx, autoplan=True):
        yield effect


@handlers.rule(on=OPEN_PULL_REQUESTS)
async def catch_up(ctx: Context) -> Effects:
    """A pull request that is older than the plugin gets its statuses, and no plan that nobody asked for."""
    if not (await survey_of(ctx)).is_for(ctx.revision):
        for effect in await start_over(ctx, autoplan=False):
            yield effect


async def start_over(ctx: Context, autoplan: bool) -> list[Effect]:
    """Discards the plans of other commits, which stops those that are running. Locks stay."""
    outdated = [
        Save(stand.without_plan())
        for stand in await stands_of(ctx)
        if stand.stage is not Stage.APPLYING and stand.revision != ctx.revision
    ]
    effects: list[Effect] = [*outdated, StartTask(SettleLocks(ctx.repo))] if outdated else []
    if ctx.is_shadowed:
        return effects
    survey = Survey(revision=ctx.revision, version=SURVEY_VERSION, statuses=(await survey_of(ctx)).statuses)
    return [*effects, Save(survey), look_for_projects(ctx, autoplan=autoplan and not ctx.pull.draft)]


def look_for_projects(ctx: Context, autoplan: bool = False, wish: Wish | None = None) -> StartTask:
    task = FindProjects(
        ref=ctx.item.ref,
        revision=ctx.revision,
        head_sha=ctx.pull.head_sha,
        base_ref=ctx.pull.base_ref,
        autoplan=autoplan,
        wish=wish,
        asked_by=ctx.actor if wish else None,
    )
    return StartTask(task)


@handlers.listen(ProjectsFound, on=PULL_REQUESTS)
async def on_found(ctx: Context, found: ProjectsFound) -> Effects:
    request = found.request
    if ctx.item.state is not State.OPEN or request.revision != ctx.revision:
        if request.wish:
            yield Reply("nothing was planned, because this pull request has changed since.", to=request.asked_by)
        return

    if (found.changed or found.meant) and (obstacle := obstacle_to_planning(ctx)):
        found = ProjectsFound(request=request, obstacle=obstacle)
    yield Save(replace(await survey_of(ctx), is_done=True, obstacle=found.obstacle, deleted=list(found.deleted)))
    old = {stand.key: stand for stand in await ctx.records(Stand) if stand.stage is not Stage.GONE or stand.applied_sha}
    if not found.refusal and len(old.keys() | {project.key for project in found.meant}) > MAX_PROJECTS:
        found = replace(found, meant=(), refusal=f"a pull request may have at most {MAX_PROJECTS} projects")
    wants_autoplan = request.autoplan and any(
        _is_planned_by(None, each) or each.was_destroyed for each in found.changed
    )
    may_autoplan = wants_autoplan and await may_be_planned(ctx)
    is_untrusted = wants_autoplan and not may_autoplan

    stands = old if found.obstacle else _with_changes(ctx, old, found, may_autoplan, is_untrusted)
    for stand in stands.values():
        keeps_its_place = stand.has_lock or stand.stage is Stage.WAITING
        if (stand := stand if keeps_its_place else stand.without_claim()) != old.get(stand.key):
            yield Save(stand)
    if stands:
        yield StartTask(SettleLocks(ctx.repo))
    if is_untrusted:
        yield once("terraform trust", ABOUT_TRUST)
    for answer in _answers(found, old, ctx.revision):
        yield answer


def _with_changes(
    ctx: Context, old: dict[tuple[str, str], Stand], found: ProjectsFound, may_autoplan: bool, is_untrusted: bool
) -> dict[tuple[str, str], Stand]:
    request = found.request
    meant = {project.key for project in found.meant if _is_planned_by(request.wish, project)}
    projects = {project.key: project for project in (*found.changed, *found.meant)}
    stands = {key: _no_longer_changed(ctx, stand) for key, stand in old.items() if key not in projects}
    for key, project in projects.items():
        stand = old.get(key) or Stand(dir=project.dir, workspace=project.workspace)
        if stand.stage is Stage.APPLYING:
            stands[key] = stand
            continue
        rules = to_json(project.rules, ApplyRules)
        stand = replace(stand, name=project.name, is_removed=project.is_removed, rules_json=rules)
        if key in meant and request.wish and request.asked_by:
            stands[key] = _waiting(ctx, stand, request.asked_by, request.wish.flags)
        else:
            stands[key] = _unasked(ctx, stand, project, may_autoplan, is_untrusted)
    return stands


def _no_longer_changed(ctx: Context, stand: Stand) -> Stand:
    if stand.stage is Stage.APPLYING or stand.revision == ctx.revision:
        return stand
    return stand.without_plan() if stand.applied_sha else stand.without_plan(stage=Stage.GONE).without_claim()


def _unasked(ctx: Context, stand: Stand, project: Project, may_autoplan: bool, is_untrusted: bool) -> Stand:
    """Decide what becomes of a changed project that no command has asked to plan."""
    if stand.is_settled(ctx.revision):
        return stand
    if project.obstacle:
        return stand.without_plan(project.obstacle, Stage.UNSUPPORTED)
    if project.is_undeclared:
        return stand.without_plan(stage=Stage.UNDECLARED)
    if stand.revision == ctx.revision:
        return stand
    if may_autoplan and (project.was_destroyed if project.is_removed else project.autoplan):
        return _waiting(ctx, stand, ctx.item.author, ("-destroy=true",) if project.is_removed else ())
    if project.is_removed:
        return stand.without_plan(stage=Stage.DELETED)
    return stand.without_plan(UNTRUSTED if is_untrusted else "")


def _is_planned_by(wish: Wish | None, project: Project) -> bool:
    """Whether a command, or with None a push, plans this project. A deleted one is planned only with `-destroy`."""
    asks_to_destroy = bool(wish and "-destroy=true" in wish.flags)
    return not (project.obstacle or project.is_undeclared) and (asks_to_destroy or not project.is_removed)


def _waiting(ctx: Context, stand: Stand, vouched_by: str, flags: tuple[str, ...]) -> Stand:
    return replace(
        stand.without_plan(stage=Stage.WAITING),
        claim=stand.claim or str(uuid.uuid4()),
        claimed_at=stand.claimed_at or ctx.now,
        revision=ctx.revision,
        vouched_by=vouched_by,
        flags=list(flags),
    )


def _answers(found: ProjectsFound, old: dict[tuple[str, str], Stand], revision: int) -> Iterator[Effect]:
    if found.lacking and (found.changed or found.meant):
        keys = code_listing(found.lacking, limit=100)
        yield once(f"terraform {keys}", f"`{FILE}` has keys that prowbot lacks, and that have no effect here: {keys}.")
    if found.undeclared:
        yield once(f"terraform outside {found.undeclared}", _about_undeclared(found))
    if not found.request.wish:
        return
    reply = partial(Reply, to=found.request.asked_by)
    if found.obstacle:
        yield reply(f"nothing was planned. {found.obstacle}")
    elif found.refusal:
        yield reply(f"nothing was planned, because {found.refusal}.")
    elif not found.meant:
        yield reply("nothing was planned, because this changes no Terraform project. `-d DIR` plans any directory.")
    for project in found.meant:
        if why := _why_not_planned(found.request.wish, project, old.get(project.key), revision):
            yield reply(f"{Stand(dir=project.dir, workspace=project.workspace).title} was not planned. {why}")


def _why_not_planned(wish: Wish, project: Project, stand: Stand | None, revision: int) -> str:
    if stand and stand.stage is Stage.APPLYING:
        return "Its apply is still running."
    if _is_planned_by(wish, project) or (wish.is_for_all and stand and stand.is_settled(revision)):
        return ""
    if project.obstacle or project.is_undeclared:
        return project.obstacle or f"It is not declared in `{FILE}`."
    return "It is deleted. The Terraform comment says how to destroy or waive it."


def _about_undeclared(found: ProjectsFound) -> str:
    text = (
        f"No plan reads the changes to {code_listing(found.undeclared)}, and the Terraform statuses leave them out. "
        f"Either no project uses them, or `branch` or `when_modified` in `{FILE}` excludes them."
    )
    hint = f" `{FILE}` declares {code_listing(found.empty)}, where there is no Terraform code." if found.empty else ""
    return text + hint


@handlers.listen(LocksChanged, RecheckLocks, on=PULL_REQUESTS, needs=[facts.fresh_pull])
async def on_locks(ctx: Context, event: Event) -> Effects:
    if isinstance(event, RecheckLocks):
        yield StartTask(SettleLocks(ctx.repo), background=True)
    locks = await ctx.query(partial(locks_in, repo=ctx.repo))
    for stand in await stands_of(ctx) if ctx.item.state is State.OPEN else ():
        if stand.stage is not Stage.WAITING or stand.revision != ctx.revision or not (lock := locks.get(stand.key)):
            continue
        if lock.claim == stand.claim:
            for effect in await _start_plan(ctx, stand):
                yield effect
        elif lock.number != ctx.item.ref.number:
            yield Save(replace(stand, behind=lock.number))


async def _start_plan(ctx: Context, stand: Stand) -> list[Effect]:
    """It may have waited for days, so trust and the base are read afresh."""
    base = await facts.fresh_base_tip(ctx)
    obstacle = obstacle_to_planning(ctx) if base else "The base branch is gone."
    if not base or obstacle or not await may_be_planned(ctx):
        return [Save(stand.without_plan(obstacle or UNTRUSTED).without_claim()), StartTask(SettleLocks(ctx.repo))]

    run = str(uuid.uuid4())
    stand = replace(stand, stage=Stage.PLANNING, has_lock=True, behind=None, run=run, plan=run)
    # A deleted project is destroyed with the code that it last had.
    stand = replace(
        stand, head_sha=(stand.applied_sha or base) if stand.is_removed else ctx.pull.head_sha, base_sha=base
    )
    task = RunPlan(
        ref=ctx.item.ref,
        run=run,
        dir=stand.dir,
        workspace=stand.workspace,
        checkout=checkout_of(ctx, stand),
        asked_by=stand.vouched_by,
        asked_at=ctx.now,
        url=ctx.item.url,
        flags=tuple(stand.flags),
    )
    return [Save(stand), StartTask(task)]


@handlers.listen(TerraformStarted, on=PULL_REQUESTS)
async def on_start(ctx: Context, began: TerraformStarted) -> Effects:
    for stand in await stands_of(ctx):
        if stand.run == began.run:
            yield Save(replace(stand, has_log=True))


@handlers.listen(TerraformEnded, on=PULL_REQUESTS)
async def on_plan_end(ctx: Context, ended: TerraformEnded) -> Effects:
    yield StartTask(SettleLocks(ctx.repo))  # which deletes a saved plan that is spent, or that came too late
    for stand in await stands_of(ctx):
        if stand.run == ended.run and stand.stage is Stage.PLANNING:
            output = to_json(ended.digest, Digest)
            reason = await _about_unmerged_apply(ctx, stand) if ended.stage is Stage.PLANNED else ended.reason
            yield Save(replace(stand, stage=ended.stage, reason=reason, output=output, planned_at=ctx.now))


async def _about_unmerged_apply(ctx: Context, stand: Stand) -> str:
    """Warn if the resources come from another pull request, whose code this plan lacks."""
    number = await ctx.query(partial(unmerged_applier, repo=ctx.repo, stand=stand))
    if number in (None, ctx.item.ref.number):
        return ""
    return f":warning: #{number} applied this project and is not merged, so this plan may undo its changes."
