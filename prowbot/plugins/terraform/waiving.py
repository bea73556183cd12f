"""Lets an approver leave a project out of the statuses when no plan and apply can settle it."""

from dataclasses import replace
from functools import partial

from prowbot.api import OPEN_PULL_REQUESTS, PULL_REQUESTS, Audit, Context, Effects, Merged, Refuse, Save, StartTask
from prowbot.model.markdown import code
from prowbot.plugins.review.approvals import APPROVAL_NEEDS
from prowbot.plugins.terraform.applying import APPROVERS, objection_to_person
from prowbot.plugins.terraform.arguments import BadArguments, read_wish
from prowbot.plugins.terraform.declaration import plugin
from prowbot.plugins.terraform.locks import SettleLocks
from prowbot.plugins.terraform.records import Stage, Stand, applied_projects, stands_of


@plugin.command(
    "/terraform waive [FLAGS...]",
    aliases=("/atlantis waive",),
    on=OPEN_PULL_REQUESTS,
    allow=APPROVERS,
    needs=APPROVAL_NEEDS,
)
async def waive(ctx: Context, flags: str) -> Effects:
    """Let this commit merge without applying its deleted, undeclared or unsupported projects, or `-d`, `-w` or `-p`."""
    try:
        stands = await _chosen(ctx, flags)
    except BadArguments as fault:
        yield Refuse(f"nothing was waived, because {fault}.")
        return

    for stand in stands:
        if why := await objection_to_person(ctx, stand, ctx.actor):
            yield Refuse(f"{stand.title} was not waived, because {why}.")
        elif stand.stage is not Stage.WAIVED:
            reason = f"{code(ctx.actor)} lets this commit merge without applying it."
            yield Save(replace(stand.without_plan(reason, Stage.WAIVED).without_claim(), revision=ctx.revision))
            yield Audit("terraform waived", f"{stand.title}, by {ctx.actor}")
    yield StartTask(SettleLocks(ctx.repo))


async def _chosen(ctx: Context, flags: str) -> list[Stand]:
    wish = read_wish(flags)
    if wish.flags:
        raise BadArguments("a waiver takes no flags after `--`")
    if ctx.moved_since:
        raise BadArguments(
            f"the head has moved to {ctx.pull.head_sha[:12]}. Read the Terraform comment, then ask again"
        )
    named = [stand for stand in await stands_of(ctx) if wish.includes(stand.dir, stand.workspace, stand.name)]
    if stands := [stand for stand in named if _can_be_waived(stand)]:
        return stands
    raise BadArguments(
        "only a project that is deleted, destroyed, undeclared or unsupported can be, and the Terraform comment "
        "lists no such project. Others need `/terraform plan` and `/terraform apply`"
    )


def _can_be_waived(stand: Stand) -> bool:
    if stand.stage in (Stage.CLEAN, Stage.APPLIED) and stand.destroys_all:
        return True
    is_beyond_us = stand.stage in (Stage.UNDECLARED, Stage.UNSUPPORTED, Stage.WAIVED)
    return is_beyond_us or (stand.is_removed and stand.stage is not Stage.APPLYING)


@plugin.listen(Merged, on=PULL_REQUESTS)
async def retire_deleted_projects(ctx: Context, event: Merged) -> Effects:
    """Keep later pull requests from planning a workspace that this one deleted without destroying it."""
    if removed := [stand.key for stand in await stands_of(ctx) if stand.is_removed]:
        applied = await ctx.query(partial(applied_projects, repo=ctx.repo))
        for key in applied.keys() & removed:
            yield Save(replace(applied[key], is_retired=True))
