"""Who may give an lgtm."""

import asyncio

from prowbot.api import Context, facts, permission
from prowbot.plugins.review.entries import Cause, Entry
from prowbot.plugins.review.owners import base_owners, skips_collaborators


@permission("collaborators (where `skip_collaborators` is set, owners of a changed file)")
async def reviewers(ctx: Context) -> bool:
    return await may_review(ctx, ctx.actor)


async def may_review(ctx: Context, login: str) -> bool:
    if not skips_collaborators(ctx):
        return await facts.is_collaborator(ctx, login)
    changes, _ = await asyncio.gather(facts.changed_files(ctx), facts.fresh_base_tip(ctx))
    owners = await base_owners(ctx)
    if any(login in owners.approvers(path).everyone | owners.reviewers(path).everyone for path in changes.paths):
        return True
    # A broken file names nobody, and its repair needs an lgtm too.
    return bool(owners.problems) and await facts.can_write(ctx, login)


async def has_lost_access(ctx: Context, lgtm: Entry) -> bool:
    """For a rule, so it asks GitHub only about someone whom our list of collaborators lacks."""
    may_be_prows = lgtm.adopted and lgtm.cause is Cause.LABEL  # whose account is likely to be retired
    if skips_collaborators(ctx) or may_be_prows or not lgtm.subject or lgtm.subject == ctx.actor:
        return False
    listed = await facts.collaborators(ctx)
    giver = ctx.accounts.login_of(lgtm.subject, lgtm.subject_id)
    return not (giver in listed or await facts.confirmed_collaborator(ctx, giver))
