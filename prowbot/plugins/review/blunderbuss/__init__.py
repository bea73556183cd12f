"""Requests reviews from people whom OWNERS names for the changed files, preferring those with the least to review."""

import asyncio
import re
from dataclasses import replace

import structlog
from pydantic import NonNegativeInt, PositiveInt

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    PULL_REQUESTS,
    Context,
    Effects,
    Event,
    Opened,
    Options,
    Pattern,
    Plugin,
    ReadyForReview,
    Refuse,
    Refused,
    Save,
    SetReviewer,
    Shared,
    State,
    StatusSet,
    Unavailable,
    anyone,
    fact,
    facts,
)
from prowbot.engine.commands.parser import command_lines
from prowbot.engine.shadow.options import bot_logins
from prowbot.model.errors import Unreadable
from prowbot.plugins.review.blunderbuss.picking import Search, pick_reviewers
from prowbot.plugins.review.blunderbuss.requests import ReviewRequest, open_requests
from prowbot.plugins.review.options import OWNERS_SECTIONS
from prowbot.plugins.review.owners import OWNERS_NEEDS, base_owners

log = structlog.get_logger()

MAX_BUSY = 20  # after so many busy people, the next are asked regardless
_CC = re.compile(r"/(un|auto-)?cc(\s|$)", re.IGNORECASE)


class AwaitedStatus(Options):
    context: str = "tide"
    """The status's name."""
    state: str = "pending"
    """Its state."""
    description: Pattern = Pattern(r"Needs .*\b(lgtm|approved)\b|missing sufficient approving GitHub review")
    """What its description must match."""


class BlunderbussOptions(Options):
    request_count: PositiveInt = 2
    """How many reviewers to aim for. Each OWNERS file that is touched gets one, which may be more."""
    max_request_count: NonNegativeInt = 0
    """The most to ask, besides `required_reviewers`. 0 sets no limit of its own."""
    exclude_approvers: bool = False
    """Do not fall back on approvers when there are too few reviewers."""
    use_status_availability: bool = False
    """Pass over people whose GitHub status says that they are busy."""
    ignore_drafts: bool = False
    """Wait until a draft is ready for review."""
    ignore_authors: tuple[str, ...] = ()
    """Leave these people's pull requests alone."""
    wait_for_status: AwaitedStatus | None = None
    """Ask only once the head gets this status, and only if nobody has been asked."""


OPTIONS = Shared("blunderbuss", BlunderbussOptions)

plugin = Plugin("blunderbuss", __doc__, options=[OPTIONS, *OWNERS_SECTIONS])


@plugin.command("/auto-cc", on=OPEN_PULL_REQUESTS, allow=anyone, needs=OWNERS_NEEDS)
async def auto_cc(ctx: Context) -> Effects:
    """Request reviews from more people, chosen from OWNERS."""
    effects = [effect async for effect in _request(ctx, in_addition=True)]
    for effect in effects or [Refuse("OWNERS names nobody else to ask. Choose someone with `/cc @LOGIN`.")]:
        yield effect


def _is_time(ctx: Context, event: Event) -> bool:
    options = ctx.options(OPTIONS)
    if (options.ignore_drafts and ctx.pull.draft) or ctx.item.author in map(str.lower, options.ignore_authors):
        return False
    if any(_CC.match(line) for line in command_lines(ctx.item.body)):
        return False
    if not isinstance(event, StatusSet):
        return options.wait_for_status is None
    awaited = options.wait_for_status
    return (
        awaited is not None
        and (event.context, event.state, event.sha) == (awaited.context, awaited.state, ctx.pull.head_sha)
        and awaited.description.search(event.description)
        and not ctx.pull.reviewers
    )


@plugin.listen(Opened, ReadyForReview, StatusSet, on=OPEN_PULL_REQUESTS, when=_is_time, needs=OWNERS_NEEDS)
async def on_ready(ctx: Context, event: Event) -> Effects:
    async for effect in _request(ctx, in_addition=False):
        yield effect


@plugin.rule(on=PULL_REQUESTS)
async def track_answers(ctx: Context) -> Effects:
    requests = await ctx.records(ReviewRequest)
    for request in requests:
        if request.open and not (ctx.item.state is State.OPEN and request.reviewer in ctx.pull.reviewers):
            yield Save(replace(request, open=False))
    # GitHub forgets a request once it is answered, and those whom others asked must not be asked again either.
    for name in sorted(ctx.pull.reviewers - {request.reviewer for request in requests}):
        yield Save(ReviewRequest(reviewer=name, open=False))


async def _request(ctx: Context, in_addition: bool) -> Effects:
    options = ctx.options(OPTIONS)
    asked = ctx.pull.reviewers | {request.reviewer for request in await ctx.records(ReviewRequest)}
    people_asked = frozenset(name for name in asked if "/" not in name)
    search = Search(
        count=options.request_count,
        most=options.max_request_count or None,
        use_approvers=not options.exclude_approvers,
        excluded=asked | {ctx.item.author} | bot_logins(ctx.config, ctx.bot),
        counted=frozenset() if in_addition else people_asked,
        load=await ctx.query(open_requests),
        seed=str(ctx.item.ref),
    )
    changes, owners = await facts.changed_files(ctx), await base_owners(ctx)

    busy: set[str] = set()
    while True:
        picked = pick_reviewers(owners, changes.paths, replace(search, busy=frozenset(busy)))
        if not options.use_status_availability or len(busy) >= MAX_BUSY:
            break
        answers = await asyncio.gather(*(_is_busy(ctx, name) for name in picked))
        newly_busy = {name for name, is_busy in zip(picked, answers, strict=True) if is_busy} - busy
        if not newly_busy:
            break
        busy |= newly_busy

    for name in picked:
        yield SetReviewer(name, because="OWNERS names them")
        yield Save(ReviewRequest(reviewer=name, open=True))


@fact
async def _is_busy(ctx: Context, name: str) -> bool:
    try:
        return "/" not in name and await ctx.github.people.is_busy(name)
    except (Unavailable, Refused, Unreadable) as error:  # a nicety, which must not keep reviewers from being asked
        log.warning("cannot read a person's status", cause=str(error))
        return False
