"""Reads what a merge decision needs from GitHub."""

import asyncio
from functools import partial

from prowbot.engine.plugin.context import Context
from prowbot.plugins.jobs.ci.outside_checks import refresh_checks
from prowbot.plugins.merge.merging.candidates import Candidate
from prowbot.plugins.merge.merging.change_requests import is_approved_by_writer
from prowbot.plugins.merge.merging.requirements import refresh_requirements


async def reviews_approve(ctx: Context, candidate: Candidate, afresh: bool = False) -> bool:
    """Go by GitHub's decision. Where the branch requires no reviews it makes none, and one writer's approval counts."""
    read = ctx.cache.fresh if afresh else ctx.cache.recent
    key = f"review decision {ctx.item.ref} {ctx.revision}"
    decision = await read(key, bool | None, partial(ctx.github.merging.reviews_approve, ctx.item.ref.number))
    return await is_approved_by_writer(ctx, candidate, afresh) if decision is None else decision


async def survey_afresh(ctx: Context) -> None:
    await asyncio.gather(refresh_checks(ctx), refresh_requirements(ctx))
