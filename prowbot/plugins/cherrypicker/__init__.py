"""Backports a merged pull request to other branches, and keeps one comment that shows how each pick fares."""

from dataclasses import replace

from prowbot.engine.access import PULL_REQUESTS, permission
from prowbot.engine.context import Context
from prowbot.engine.errands import ErrandTrouble, Start
from prowbot.engine.parser import split_names
from prowbot.engine.past import Past
from prowbot.engine.plan import Save
from prowbot.engine.plugin import Effects, Plugin
from prowbot.engine.wording import render
from prowbot.model.effects import Refuse, Reply, SetAssignee, SetComment, SetLabel
from prowbot.model.events import LabelAdded, LabeledByHand, Stamp
from prowbot.model.items import State
from prowbot.model.markdown import code
from prowbot.plugins.cherrypicker import requests
from prowbot.plugins.cherrypicker.backports import news_for_sources, with_backport
from prowbot.plugins.cherrypicker.errands import BackportChanged, BackportOpened, MakePick, PickProgressed, TryPick
from prowbot.plugins.cherrypicker.options import OPTIONS
from prowbot.plugins.cherrypicker.picks import MADE, UNDER_WAY, WANTED, Pick, Stage, Way
from prowbot.plugins.cherrypicker.requests import MAX_CHAIN, is_usable, may_ask, new_pick, pick_for
from prowbot.plugins.cherrypicker.texts import commands_for
from prowbot.plugins.cherrypicker.workers import make_pick, try_pick

plugin = Plugin("cherrypicker", __doc__, options=[OPTIONS], replaces=("cherrypicker", "cherrypick"))
plugin.employ(try_pick, make_pick)


@permission("members of the organisation")
async def requesters(ctx: Context) -> bool:
    return await may_ask(ctx, ctx.actor)


@plugin.command("/cherry-pick BRANCHES...", aliases=("/cherrypick",), on=PULL_REQUESTS, allow=requesters)
async def cherry_pick(ctx: Context, branches: list[str]) -> Effects:
    """Pick this onto a branch once it is merged. Further branches form a chain: each gets the pick before it."""
    for effect in await requests.request(ctx, branches, ctx.actor, Way.COMMAND):
        yield effect


@plugin.command("/cherry-pick cancel BRANCH", aliases=("/cherrypick cancel",), on=PULL_REQUESTS, allow=requesters)
async def cancel(ctx: Context, branch: str) -> Effects:
    """Withdraw that request."""
    for effect in await requests.cancel(ctx, branch):
        yield effect


def _branch_of(ctx: Context, label: str) -> str:
    prefix = ctx.options(OPTIONS).label_prefix
    return label[len(prefix) :] if label.lower().startswith(prefix.lower()) else ""


@plugin.listen(LabelAdded, on=PULL_REQUESTS, when=lambda ctx, event: bool(_branch_of(ctx, event.label)))
async def on_label(ctx: Context, event: LabelAdded) -> Effects:
    requester = ctx.item.author if ctx.actor == ctx.bot else ctx.actor  # `/label` does not say who asked
    if not await may_ask(ctx, requester):
        yield Refuse(f"{code(event.label)} starts no pick, because that is only for {requesters.description}.")
        return
    for effect in await requests.request(ctx, [_branch_of(ctx, event.label)], requester, Way.LABEL):
        yield effect


@plugin.listen(LabeledByHand, on=PULL_REQUESTS, when=lambda ctx, e: not e.added and bool(_branch_of(ctx, e.label)))
async def on_unlabel(ctx: Context, event: LabeledByHand) -> Effects:
    pick = await pick_for(ctx, _branch_of(ctx, event.label))
    if not pick or (pick.way is Way.LABEL and pick.stage in WANTED):
        for effect in await requests.cancel(ctx, _branch_of(ctx, event.label)):
            if not isinstance(effect, Reply):
                yield effect


@plugin.listen(PickProgressed)
async def on_progress(ctx: Context, news: PickProgressed) -> Effects:
    pick = await pick_for(ctx, news.branch)
    if not pick or (pick.stage in MADE and (pick.pull != news.pull or pick.stage is Stage.MERGED)):
        return
    # A pull request that exists is recorded even if its request was cancelled a moment too late.
    if news.pull or (pick.serial == news.serial and pick.stage in WANTED):
        pick = replace(pick, conflicts=list(news.conflicts), arguments=list(news.arguments))
        detail = pick.detail if news.stage is Stage.RUNNING else news.detail
        yield Save(replace(pick, stage=news.stage, pull=news.pull, issue=news.issue, detail=detail))


@plugin.listen(ErrandTrouble, when=lambda _, event: isinstance(event.errand, MakePick))
async def on_trouble(ctx: Context, event: ErrandTrouble) -> Effects:
    assert isinstance(event.errand, MakePick)
    pick = await pick_for(ctx, event.errand.branch)
    if pick and pick.serial == event.errand.serial and pick.stage in UNDER_WAY:
        yield Save(replace(pick, stage=Stage.FAILED if event.given_up else Stage.QUEUED, detail=code(event.cause)))


@plugin.listen(BackportOpened, on=PULL_REQUESTS)
async def on_opened_by_us(ctx: Context, news: BackportOpened) -> Effects:
    for label in news.labels:
        yield SetLabel(label, because="it is a cherry-pick")
    if news.requester and ctx.options(OPTIONS).use_prow_assignments:
        yield SetAssignee(news.requester, because="they asked for this cherry-pick")
    if news.chain and not await pick_for(ctx, news.chain[0]):
        yield Save(new_pick(news.chain, news.requester, Way.CHAIN, Stamp(ctx.item.created_at)))


@plugin.listen(BackportChanged, on=PULL_REQUESTS)
async def on_backport(ctx: Context, news: BackportChanged) -> Effects:
    if pick := with_backport(ctx, await pick_for(ctx, news.branch), news):
        yield Save(pick)


@plugin.rule(on=PULL_REQUESTS)
async def advance(ctx: Context) -> Effects:
    for pick in await ctx.records(Pick):
        if pick.stage is not Stage.WAITING:
            continue
        serial = pick.serial + 1
        if ctx.item.state is State.MERGED and pick.branch == ctx.pull.base_ref:
            yield Save(replace(pick, stage=Stage.CANCELLED, detail="this was merged into that very branch"))
        elif ctx.item.state is State.MERGED:
            yield Save(replace(pick, stage=Stage.QUEUED, serial=serial, conflicts=[]))
            yield Start(MakePick(ref=ctx.item.ref, branch=pick.branch, serial=serial))
        elif ctx.item.state is State.OPEN and pick.tried_head != ctx.pull.head_sha and pick.way is not Way.HISTORY:
            yield Save(replace(pick, serial=serial, tried_head=ctx.pull.head_sha))
            trial = TryPick(ref=ctx.item.ref, branch=pick.branch, serial=serial, base_ref=ctx.pull.base_ref)
            yield Start(trial, background=True)
    for effect in await news_for_sources(ctx):
        yield effect


@plugin.rule(on=PULL_REQUESTS)
async def show(ctx: Context) -> Effects:
    picks = sorted((pick for pick in await ctx.records(Pick) if pick.requester), key=lambda pick: pick.branch)
    if any(pick.way is not Way.HISTORY or pick.stage is not Stage.WAITING for pick in picks):
        body = render(__name__, "comment.md", picks=picks, number=ctx.item.ref.number, commands_for=commands_for)
        yield SetComment("picks", body)


@plugin.adopt(on=PULL_REQUESTS)
async def adopt(ctx: Context, past: Past) -> Effects:
    """Requests on a pull request that had merged already were Prow's to carry out."""
    if past.item.state is State.MERGED:
        return
    picks = {}
    for label in past.item.labels:
        added = past.added(label)
        if (branch := _branch_of(ctx, label)) and added and added.actor and await may_ask(ctx, added.actor):
            picks[branch] = new_pick([branch], added.actor, Way.HISTORY, added.stamp)
    for text, commands in past.texts(with_description=True):
        for command in commands:
            handler = plugin.handler_of(command)
            if handler is cancel and await may_ask(ctx, text.author):
                picks.pop(str(command.arguments["branch"]), None)
            elif handler is cherry_pick and await may_ask(ctx, text.author):
                branches = split_names(str(command.arguments["branches"]))[:MAX_CHAIN]
                picks[branches[0]] = new_pick(branches, text.author, Way.HISTORY, Stamp.of(text))
    for pick in picks.values():
        if is_usable(pick.branch):
            yield Save(pick)
