"""Finds the requests that were made on a pull request before we knew of it."""

from prowbot.api import AdoptionHistory, Context, Item, Plugin
from prowbot.engine.commands.parser import command_lines, split_names
from prowbot.model.events import EventOrder
from prowbot.plugins.backports.cherrypicker.labels import _branch_of_label, _label_requester
from prowbot.plugins.backports.cherrypicker.picks import Pick, RequestSource
from prowbot.plugins.backports.cherrypicker.requests import MAX_CHAIN, is_usable, may_request, new_pick


async def _find_past_requests(ctx: Context, past: AdoptionHistory, plugin: Plugin) -> list[Pick]:
    """A command outweighs a label, as it does when we hear them."""
    picks = _chain_left_by_prow(ctx, past.item)
    cancels: dict[str, EventOrder] = {}
    for text, commands in past.texts(with_description=True):
        for command in filter(plugin.handler_of, commands):
            branches = split_names(str(command.arguments.get("branches") or command.arguments["branch"]))
            if not (branches and await may_request(ctx, text.author)):
                continue
            if "branches" in command.arguments:
                picks[branches[0]] = new_pick(
                    branches[:MAX_CHAIN], text.author, RequestSource.HISTORY, EventOrder.of(text)
                )
            else:
                picks.pop(branches[0], None)
                cancels[branches[0]] = EventOrder.of(text)

    for label in past.item.labels:
        branch, added = _branch_of_label(ctx, label), past.added(label)
        if not (branch and added and added.actor) or added.stamp.precedes(cancels.get(branch, added.stamp)):
            continue
        if await may_request(ctx, requester := await _label_requester(ctx, label, added.actor)):
            picks.setdefault(branch, new_pick([branch], requester, RequestSource.OLD_LABEL, added.stamp))
    return [pick for pick in picks.values() if all(map(is_usable, [pick.branch, *pick.chain]))]


def _chain_left_by_prow(ctx: Context, item: Item) -> dict[str, Pick]:
    """Prow writes the rest of a chain into its pick. Under our account, `AdoptionHistory` leaves that text out."""
    lines = command_lines(item.body) if ctx.is_ours(item.author) else []
    chain = next((line.split()[1:] for line in lines if line.startswith("/cherrypick ")), None)
    if not chain:
        return {}
    requester = min(item.assignees, default=ctx.bot)
    return {chain[0]: new_pick(chain[:MAX_CHAIN], requester, RequestSource.HISTORY, EventOrder(item.created_at))}
