"""Adds `sig/` and `kind/` labels when someone mentions a special interest group's team, such as `@org/sig-node-bugs`.

GitHub notifies a team only when a member of its organisation mentions it, so the bot repeats other people's mentions.
"""

import re

from prowbot.api import (
    Context,
    Effects,
    Options,
    Pattern,
    Plugin,
    Reply,
    SetLabel,
    Shared,
    TextPosted,
    facts,
    find_in_prose,
    guard_labels,
    is_app,
    markdown,
)

MAX_TEAMS = 10  # in one text
KINDS = {
    "bugs": "kind/bug",
    "feature-requests": "kind/feature",
    "api-reviews": "kind/api-change",
    "proposals": "kind/design",
}

_TEAM = re.compile(r"(?<![\w/@.-])@[\w-]+/[\w-]+", re.ASCII)
_QUOTED_LINE = re.compile(r"^ {0,3}>.*", re.MULTILINE)


class SigMentionOptions(Options):
    regexp: Pattern = Pattern(
        r"@kubernetes/sig-([\w-]*)-(misc|test-failures|bugs|feature-requests|proposals|pr-reviews|api-reviews)"
    )
    """The mentions that count. The first group is the name of the `sig/` label. A second group of `bugs`,
    `feature-requests`, `api-reviews` or `proposals` adds a `kind/` label."""


OPTIONS = Shared("sigmention", SigMentionOptions)

plugin = Plugin("sigmention", __doc__, options=[OPTIONS])


@plugin.listen(TextPosted, when=lambda ctx, event: bool(_labels_by_team(ctx, event.text.body)))
async def label_and_notify(ctx: Context, event: TextPosted) -> Effects:
    by_team = _labels_by_team(ctx, event.text.body)
    defined = await facts.repo_labels(ctx, [labels[0] for labels in by_team.values()])
    teams = [team for team, labels in by_team.items() if labels[0] in defined]

    for label in [defined[label] for team in teams for label in by_team[team] if label in defined]:
        change = SetLabel(label)
        if not (ctx.item.has_label(label) or ctx.is_overtaken(change)) and change in await guard_labels(ctx, change):
            yield change  # a mention is not a command, so a refusal needs no reply

    if teams and not is_app(ctx.actor) and not await facts.is_member(ctx, ctx.actor):
        own_texts = [text for text in (await facts.history(ctx)).texts if ctx.is_bot(text.author)]
        notified = {team for text in own_texts for team in _teams_in(text.body)}
        if new := [team for team in teams if team not in notified]:
            yield Reply(f"only a member's mention notifies a team, so here is yours again: {markdown.listing(new)}.")


def _labels_by_team(ctx: Context, body: str) -> dict[str, list[str]]:
    """Return each mention that the config's pattern matches, with its `sig/` label and then any `kind/` label."""
    pattern = Pattern(f"(?i){ctx.options(OPTIONS).regexp}")  # GitHub ignores the case of a mention
    labels: dict[str, list[str]] = {}
    for team in _teams_in(body):
        if len(labels) < MAX_TEAMS and (groups := pattern.groups(team)):
            labels[team] = [f"sig/{groups[0]}", *(KINDS[kind] for kind in groups[1:2] if kind in KINDS)]
    return labels


def _teams_in(body: str) -> list[str]:
    """Return the teams that a text mentions outside code and quotations, in lower case."""
    return list(dict.fromkeys(match[0].lower() for match in find_in_prose(_TEAM, _QUOTED_LINE.sub("", body))))
