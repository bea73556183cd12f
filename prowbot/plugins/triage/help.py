"""Marks issues as `help wanted` or as a `good first issue`, and points to the guidelines for such issues."""

from prowbot.api import (
    ISSUES,
    Context,
    Effects,
    ItemFilter,
    Options,
    Plugin,
    Refuse,
    SetComment,
    SetLabel,
    Shared,
    State,
    anyone,
)
from prowbot.plugins.shared.strangers import STRANGERS, guarded_together

OPEN_ISSUES = ItemFilter("open issues", lambda item: not item.is_pull and item.state is State.OPEN)


class HelpOptions(Options):
    help_guidelines_url: str = "https://git.k8s.io/community/contributors/guide/help-wanted.md"
    """The page that says what an issue with `help wanted` or `good first issue` should offer."""
    help_guidelines_summary: str = ""
    """A summary of that page, as Markdown, to show in the comment."""


OPTIONS = Shared("help", HelpOptions)

plugin = Plugin("help", __doc__, options=[OPTIONS, STRANGERS])
HELP_WANTED = plugin.label("help wanted", color="006b75", description="Ready for anyone to take on.")
GOOD_FIRST_ISSUE = plugin.label("good first issue", color="7057ff", description="Suits someone who is new here.")


@plugin.command("/help", on=OPEN_ISSUES, allow=anyone)
async def ask_for_help(ctx: Context) -> Effects:
    """Add `help wanted`."""
    effects = await _change(ctx, [HELP_WANTED], present=True)
    yield effects
    if SetLabel(HELP_WANTED) in effects and not ctx.item.has_label(HELP_WANTED):
        yield _guidelines_comment(ctx, HELP_WANTED, "is open for anyone to work on", undo="/remove-help")


@plugin.command("/good-first-issue", on=OPEN_ISSUES, allow=anyone)
async def offer_to_newcomers(ctx: Context) -> Effects:
    """Add `good first issue` and `help wanted`."""
    effects = await _change(ctx, [GOOD_FIRST_ISSUE, HELP_WANTED], present=True)
    yield effects
    if SetLabel(GOOD_FIRST_ISSUE) in effects and not ctx.item.has_label(GOOD_FIRST_ISSUE):
        yield _guidelines_comment(ctx, GOOD_FIRST_ISSUE, "suits a new contributor", undo="/remove-good-first-issue")


@plugin.command("/remove-help", on=OPEN_ISSUES, allow=anyone)
async def remove_help(ctx: Context) -> Effects:
    """Remove `help wanted` and `good first issue`."""
    yield await _change(ctx, [HELP_WANTED, GOOD_FIRST_ISSUE], present=False)


@plugin.command("/remove-good-first-issue", on=OPEN_ISSUES, allow=anyone)
async def remove_good_first_issue(ctx: Context) -> Effects:
    """Remove `good first issue`, and keep `help wanted`."""
    yield await _change(ctx, [GOOD_FIRST_ISSUE], present=False)


@plugin.rule(on=ISSUES)
async def delete_outdated_comments(ctx: Context) -> Effects:
    for label in (HELP_WANTED, GOOD_FIRST_ISSUE):
        if not ctx.item.has_label(label):
            yield SetComment(_topic(label), None)


async def _change(ctx: Context, labels: list[str], present: bool) -> list[SetLabel | Refuse]:
    return await guarded_together(ctx, [SetLabel(label, present) for label in labels])


def _guidelines_comment(ctx: Context, label: str, meaning: str, undo: str) -> SetComment:
    options = ctx.options(OPTIONS)
    paragraphs = (
        f"This issue {meaning}. Check that it meets [the guidelines]({options.help_guidelines_url}) for `{label}`.",
        options.help_guidelines_summary.strip(),
        f"If it does not, comment `{undo}`.",
    )
    return SetComment(_topic(label), "\n\n".join(filter(None, paragraphs)))


def _topic(label: str) -> str:
    return label.replace(" ", "-")
