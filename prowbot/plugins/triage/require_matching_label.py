"""Keeps a label such as `needs-kind` on an issue or a pull request for as long as no label matches a pattern."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator

from prowbot.api import (
    OPEN_PULL_REQUESTS,
    Context,
    Duration,
    Effects,
    Event,
    Item,
    ItemFilter,
    LabeledByHand,
    Opened,
    Options,
    Pattern,
    Plugin,
    Reopened,
    Retargeted,
    SetComment,
    SetLabel,
    Shared,
    State,
    anyone,
    entries_for,
    names_repo,
)

OPEN_ITEMS = ItemFilter("open issues and pull requests", lambda item: item.state is State.OPEN)


class Requirement(Options):
    org: str = Field(min_length=1)
    """The organisation that the requirement is for."""
    repo: str = ""
    """One repository there, without the organisation's name. By default, all."""
    branch: str = ""
    """The one base branch whose pull requests the requirement applies to. By default, all."""
    issues: bool = False
    """Whether the requirement applies to issues."""
    prs: bool = False
    """Whether the requirement applies to pull requests."""
    regexp: Pattern
    """The pattern that one of the labels must match."""
    missing_label: str = Field(min_length=1)
    """The label that is set while no label matches."""
    missing_comment: str = ""
    """A comment to go with that label, as Markdown."""
    grace_period: Duration = timedelta(seconds=5)
    """Has no effect. The bot sets an event's other labels first, so it has no need to wait for them."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not (self.issues or self.prs):
            raise ValueError("set `issues` or `prs` to true, or it applies to nothing")
        if self.branch and not self.prs:
            raise ValueError("`branch` needs `prs: true`")
        if self.regexp.search(self.missing_label):
            raise ValueError("`regexp` must not match `missing_label`")
        return self

    @property
    def scopes(self) -> tuple[str, ...]:
        return (f"{self.org}/{self.repo}" if self.repo else self.org,)

    def applies(self, item: Item, branch: str | None) -> bool:
        of_kind = self.prs and self.branch in ("", branch) if item.is_pull else self.issues
        return of_kind and names_repo(self.scopes, item.ref.repo)


REQUIREMENTS = Shared("require_matching_label", tuple[Requirement, ...])

plugin = Plugin("require-matching-label", __doc__, options=[REQUIREMENTS])
plugin.suggest_label("needs-triage", "d4c5f9", "No member has looked at this yet.")
plugin.suggest_label("needs-kind", "d4c5f9", "Lacks a kind. Set one with /kind.")
plugin.suggest_label("needs-priority", "d4c5f9", "Lacks a priority. Set one with /priority.")


@plugin.command("/check-required-labels", on=OPEN_ITEMS, allow=anyone)
async def check(ctx: Context) -> Effects:
    """Check for the required labels again, and say which are missing."""
    yield _comments(_unmet(ctx, ctx.item))


@plugin.listen(Retargeted, on=OPEN_PULL_REQUESTS)
async def leave_branch(ctx: Context, event: Retargeted) -> Effects:
    """Remove the labels that only the old base required. The rule adds back whatever the new base requires."""
    for each in entries_for(ctx.options(REQUIREMENTS), ctx.repo):
        if each.branch and each.applies(ctx.item, event.before):
            yield SetLabel(each.missing_label, False, because="the base branch has changed")
            if all(other.missing_label != each.missing_label for other in _requirements(ctx)):
                yield SetComment(_topic(each), None)


@plugin.listen(Opened, Reopened, Retargeted, on=OPEN_ITEMS)
async def explain(ctx: Context, event: Event) -> Effects:
    """Comment on missing labels. This is not in the rule, so that enabling the plugin comments on no old item."""
    yield _comments(_unmet(ctx, ctx.item))


def _loses_a_match(ctx: Context, event: LabeledByHand) -> bool:
    return not event.added and any(each.regexp.search(event.label) for each in _requirements(ctx))


@plugin.listen(LabeledByHand, on=OPEN_ITEMS, when=_loses_a_match)
async def explain_loss(ctx: Context, event: LabeledByHand) -> Effects:
    yield _comments(each for each in _unmet(ctx, ctx.item) if each.regexp.search(event.label))


@plugin.rule()
async def update_labels(ctx: Context) -> Effects:
    unmet = _unmet(ctx, ctx.item)
    missing = {each.missing_label.lower() for each in unmet}
    for each in _requirements(ctx):
        if each.missing_label.lower() not in missing:
            yield SetLabel(each.missing_label, False, because=f"a label matches {each.regexp}")
            if each.missing_comment:
                may_be_posted = ctx.before.has_label(each.missing_label)
                yield SetComment(_topic(each), None, each.missing_comment.strip() if may_be_posted else None)

    if ctx.item.state is State.OPEN:
        for each in unmet:
            yield SetLabel(each.missing_label, because=f"no label matches {each.regexp}")
        unmet_before = _unmet(ctx, ctx.before)
        yield _comments(each for each in unmet if each not in unmet_before)


def _requirements(ctx: Context) -> list[Requirement]:
    branch = ctx.item.pull.base_ref if ctx.item.pull else None
    return [each for each in entries_for(ctx.options(REQUIREMENTS), ctx.repo) if each.applies(ctx.item, branch)]


def _unmet(ctx: Context, item: Item) -> list[Requirement]:
    """Return the requirements that no label meets.

    One requirement's `missing_label` never meets another, or the two could undo each other for ever.
    """
    requirements = _requirements(ctx)
    own = {each.missing_label.lower() for each in requirements}
    labels = [label for label in item.labels if label.lower() not in own]
    return [each for each in requirements if not any(map(each.regexp.search, labels))]


def _comments(unmet: Iterable[Requirement]) -> list[SetComment]:
    texts = {_topic(each): text for each in unmet if (text := each.missing_comment.strip())}
    return [SetComment(topic, text, takes_over=text) for topic, text in texts.items()]


def _topic(requirement: Requirement) -> str:
    return f"missing-{requirement.missing_label.lower()}"
