"""Marks issues as `help wanted` or as a `good first issue`, and points to the guidelines for such issues."""

from prowbot.api import (
    ISSUES,
    Context,
    Effects,
    ItemFilter,
    Options,
    Plugin,
    SetComment,
    SetLabel,
    Shared,
    State,
    anyone,
    guard_labels,
)

OPEN_ISSUES = ItemFilter("open issues", lambda item: not item.is_pull and item.state is State.OPEN)


class HelpOptions(Options):
    help_guidelines_url: str = "https://git.k8s.io/community/contributors/guide/help-wanted.md"
    """The page that says what an issue with `help wanted` or `good first issue` should offer."""
    help_guidelines_summary: str = ""
    """A summary of that page, as Markdown, to show in the comment."""


OPTIONS = Shared("help", HelpOptions)

plugin = Plugin("help", __doc__, options=[OPTIONS])
HELP_WANTED = plugin.label("help wanted", color="006b75", description="Ready for anyone to take on.")
GOOD_FIRST_ISSUE = plugin.label("good first issue", color="7057ff", description="Suits someone who is new here.")


@plugin.command("/help", on=OPEN_ISSUES, allow=anyone)
async def ask_for_help(ctx: Context) -> Effects:
    """Add `help wanted`."""
    yield _add(ctx, [HELP_WANTED], "is open for anyone to work on", undo="/remove-help")


@plugin.command("/good-first-issue", on=OPEN_ISSUES, allow=anyone)
async def offer_to_newcomers(ctx: Context) -> Effects:
    """Add `good first issue` and `help wanted`."""
    yield _add(ctx, [GOOD_FIRST_ISSUE, HELP_WANTED], "suits a new contributor", undo="/remove-good-first-issue")


@plugin.command("/remove-help", on=OPEN_ISSUES, allow=anyone)
async def remove_help(ctx: Context) -> Effects:
    """Remove `help wanted` and `good first issue`."""
    yield await guard_labels(ctx, SetLabel(HELP_WANTED, False), SetLabel(GOOD_FIRST_ISSUE, False))


@plugin.command("/remove-good-first-issue", on=OPEN_ISSUES, allow=anyone)
async def remove_good_first_issue(ctx: Context) -> Effects:
    """Remove `good first issue`, and keep `help wanted`."""
    yield await guard_labels(ctx, SetLabel(GOOD_FIRST_ISSUE, False))


@plugin.rule(on=ISSUES)
async def delete_outdated_comments(ctx: Context) -> Effects:
    for label in (HELP_WANTED, GOOD_FIRST_ISSUE):
        if not ctx.item.has_label(label):
            yield SetComment(_topic(label), None)


async def _add(ctx: Context, labels: list[str], meaning: str, undo: str) -> Effects:
    """Add the labels. If the first of them is new, post the guidelines for it."""
    label, options = labels[0], ctx.options(OPTIONS)
    effects = await guard_labels(ctx, *map(SetLabel, labels))
    yield effects
    if SetLabel(label) in effects and not ctx.item.has_label(label):
        paragraphs = (
            f"This issue {meaning}. Check that it meets [the guidelines]({options.help_guidelines_url}) for `{label}`.",
            options.help_guidelines_summary.strip(),
            f"If it does not, comment `{undo}`.",
        )
        yield SetComment(_topic(label), "\n\n".join(filter(None, paragraphs)))


def _topic(label: str) -> str:
    return label.replace(" ", "-")
