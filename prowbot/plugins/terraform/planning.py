"""From a push or a command to a plan: whose code may run, claiming the lock, and starting once it is ours."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from prowbot.engine import facts
from prowbot.engine.access import OPEN_PULL_REQUESTS, PULL_REQUESTS
from prowbot.engine.context import Context
from prowbot.engine.errands import Start
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects
from prowbot.engine.replies import once
from prowbot.model.effects import Effect, Refuse, Reply
from prowbot.model.events import Event, Opened, Pushed, ReadyForReview, Reopened, Retargeted
from prowbot.model.items import State
from prowbot.model.markdown import code_listing
from prowbot.model.stored import to_json
from prowbot.plugins.ci.runs import NOT_RUN
from prowbot.plugins.terraform.arguments import BadArguments, Wish, read_wish
from prowbot.plugins.terraform.atlantis_yaml import FILE
from prowbot.plugins.terraform.branches import obstacle_to_planning
from prowbot.plugins.terraform.declaration import plugin
from prowbot.plugins.terraform.digest import Digest
from prowbot.plugins.terraform.errands import RunPlan, TerraformBegan, TerraformEnded, checkout_of
from prowbot.plugins.terraform.finding import FindProjects, ProjectsFound
from prowbot.plugins.terraform.locks import LocksChanged, LocksDoubted, SettleLocks, locks_in
from prowbot.plugins.terraform.projects import MAX_PROJECTS, Project
from prowbot.plugins.terraform.records import Stage, Stand, stands_of, survey_of
from prowbot.plugins.trigger.trust import author_is_trusted, is_trusted, too_late, trusted

UNTRUSTED = "A member or collaborator must read this commit first."
ABOUT_TRUST = (
    "Terraform was not planned, because a plan runs this pull request's code with real credentials. "
    "A member or collaborator who has read the code can comment `/terraform plan`, which holds for one commit. "
    "`/ok-to-test` is not enough."
)


@plugin.command(
    "/terraform plan [FLAGS...]",
    aliases=("/atlantis plan",),
    on=OPEN_PULL_REQUESTS,
    allow=trusted,
    needs=[facts.fresh_pull, author_is_trusted],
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
    elif ctx.moved_since and not await _code_is_trusted(ctx):
        yield too_late(ctx)
    else:
        yield look_for_projects(ctx, wish=wish)


async def _code_is_trusted(ctx: Context) -> bool:
    """A member can propose a branch of a stranger's fork, and the stranger can then push to it."""
    owner = (ctx.pull.head_repo or "").partition("/")[0].lower()
    is_at_home = owner in (ctx.item.author, ctx.repo.partition("/")[0].lower())
    return await author_is_trusted(ctx) and bool(owner) and (is_at_home or await is_trusted(ctx, owner))


@plugin.listen(Opened, Reopened, ReadyForReview, Pushed, Retargeted, on=OPEN_PULL_REQUESTS)
async def on_new_code(ctx: Context, event: Event) -> Effects:
    for effect in await start_over(ctx, autoplan=True):
        yield effect


@plugin.rule(on=OPEN_PULL_REQUESTS)
async def catch_up(ctx: Context) -> Effects:
    """A pull request that is older than the plugin gets its statuses, and no plan that nobody asked for."""
    if (await survey_of(ctx)).revision != ctx.revision:
        for effect in await start_over(ctx, autoplan=False):
            yield effect


async def start_over(ctx: Context, autoplan: bool) -> list[Effect]:
    """Discards the plans of other commits, which stops those that are running. Locks stay."""
    outdated = [
        Save(stand.without_plan())
        for stand in await stands_of(ctx)
        if stand.stage is not Stage.APPLYING and stand.revision != ctx.revision
    ]
    effects: list[Effect] = [*outdated, Start(SettleLocks(ctx.repo))] if outdated else []
    if ctx.is_shadowed:
        return effects
    survey = replace(await survey_of(ctx), revision=ctx.revision, is_done=False, obstacle="", deleted=[])
    return [*effects, Save(survey), look_for_projects(ctx, autoplan=autoplan and not ctx.pull.draft)]


def look_for_projects(ctx: Context, autoplan: bool = False, wish: Wish | None = None) -> Start:
    errand = FindProjects(
        ref=ctx.item.ref,
        revision=ctx.revision,
        head_sha=ctx.pull.head_sha,
        base_ref=ctx.pull.base_ref,
        autoplan=autoplan,
        wish=wish,
        asked_by=ctx.actor if wish else None,
    )
    return Start(errand)


@plugin.listen(ProjectsFound, on=PULL_REQUESTS)
async def on_found(ctx: Context, found: ProjectsFound) -> Effects:
    request = found.request
    if ctx.item.state is not State.OPEN or request.revision != ctx.revision:
        if request.wish:
            yield Reply("nothing was planned, because this pull request has changed since.", to=request.asked_by)
        return

    if (found.changed or found.meant) and (obstacle := obstacle_to_planning(ctx)):
        found = ProjectsFound(request=request, obstacle=obstacle)
    yield Save(replace(await survey_of(ctx), is_done=True, obstacle=found.obstacle, deleted=list(found.deleted)))
    old = {stand.key: stand for stand in await stands_of(ctx)}
    if not found.refusal and len(old.keys() | {project.key for project in found.meant}) > MAX_PROJECTS:
        found = replace(found, meant=(), refusal=f"a pull request may have at most {MAX_PROJECTS} projects")
    may_autoplan = request.autoplan and bool(found.changed) and await _code_is_trusted(ctx)
    is_untrusted = request.autoplan and not may_autoplan

    stands = old if found.obstacle else _with_changes(ctx, old, found, may_autoplan, is_untrusted)
    for stand in stands.values():
        keeps_its_place = stand.has_lock or stand.stage is Stage.WAITING
        if (stand := stand if keeps_its_place else stand.without_claim()) != old.get(stand.key):
            yield Save(stand)
    if stands:
        yield Start(SettleLocks(ctx.repo))
    if is_untrusted and found.changed:
        yield once("terraform trust", ABOUT_TRUST)
    for answer in _answers(found, old):
        yield answer


def _with_changes(
    ctx: Context, old: dict[tuple[str, str], Stand], found: ProjectsFound, may_autoplan: bool, is_untrusted: bool
) -> dict[tuple[str, str], Stand]:
    request, stands = found.request, {}
    meant = {project.key: project for project in found.meant}
    projects = {project.key: project for project in found.changed} | meant
    for key in old.keys() | projects.keys():
        stand, project = old.get(key) or Stand(dir=key[0], workspace=key[1]), projects.get(key)
        if stand.stage is Stage.APPLYING or (stand.revision == ctx.revision and key not in meant):
            stands[key] = stand
        elif not project:
            stands[key] = stand.without_plan(stage=Stage.GONE).without_claim()
        elif project.obstacle:
            stands[key] = replace(stand.without_plan(project.obstacle, Stage.UNSUPPORTED), name=project.name)
        elif key in meant and request.wish and request.asked_by:
            stands[key] = _waiting(ctx, stand, project, request.asked_by, request.wish.flags)
        elif may_autoplan and project.autoplan:
            stands[key] = _waiting(ctx, stand, project, ctx.item.author, ())
        else:
            stands[key] = replace(stand.without_plan(UNTRUSTED if is_untrusted else stand.reason), name=project.name)
    return stands


def _waiting(ctx: Context, stand: Stand, project: Project, vouched_by: str, flags: tuple[str, ...]) -> Stand:
    return replace(
        stand.without_plan(stage=Stage.WAITING),
        name=project.name,
        claim=stand.claim or str(uuid.uuid4()),
        claimed_at=stand.claimed_at or ctx.now,
        revision=ctx.revision,
        vouched_by=vouched_by,
        flags=list(flags),
    )


def _answers(found: ProjectsFound, old: dict[tuple[str, str], Stand]) -> Iterator[Effect]:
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
        stand = old.get(project.key) or Stand(dir=project.dir, workspace=project.workspace)
        if stand.stage is Stage.APPLYING or project.obstacle:
            yield reply(f"{stand.title} was not planned. {project.obstacle or 'Its apply is still running.'}")


def _about_undeclared(found: ProjectsFound) -> str:
    text = (
        f"The Terraform changes in {code_listing(found.undeclared)} are not planned, and the statuses leave them out: "
        f"no project in `{FILE}` on the base branch covers them with its `dir`, `branch` and `when_modified`."
    )
    hint = f" It declares {code_listing(found.empty)}, where there is no Terraform code." if found.empty else ""
    return text + hint


@plugin.listen(LocksChanged, LocksDoubted, on=PULL_REQUESTS, needs=[facts.fresh_pull])
async def on_locks(ctx: Context, event: Event) -> Effects:
    if isinstance(event, LocksDoubted):
        yield Start(SettleLocks(ctx.repo), background=True)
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
    if not base or obstacle or not await is_trusted(ctx, stand.vouched_by):
        return [Save(stand.without_plan(obstacle or UNTRUSTED).without_claim()), Start(SettleLocks(ctx.repo))]

    run = str(uuid.uuid4())
    stand = replace(stand, stage=Stage.PLANNING, has_lock=True, behind=None, run=run, plan=run)
    stand = replace(stand, head_sha=ctx.pull.head_sha, base_sha=base)
    errand = RunPlan(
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
    return [Save(stand), Start(errand)]


@plugin.listen(TerraformBegan, on=PULL_REQUESTS)
async def on_start(ctx: Context, began: TerraformBegan) -> Effects:
    for stand in await stands_of(ctx):
        if stand.run == began.run:
            yield Save(replace(stand, has_log=True))


@plugin.listen(TerraformEnded, on=PULL_REQUESTS)
async def on_plan_end(ctx: Context, ended: TerraformEnded) -> Effects:
    yield Start(SettleLocks(ctx.repo))  # which deletes a saved plan that is spent, or that came too late
    for stand in await stands_of(ctx):
        if stand.run == ended.run and stand.stage is Stage.PLANNING:
            output = to_json(ended.digest, Digest)
            yield Save(replace(stand, stage=ended.stage, reason=ended.reason, output=output, planned_at=ctx.now))
