"""Restores the lgtm of a pull request that had the label before we watched it."""

from dataclasses import replace

from prowbot.api import AdoptionHistory, Context, Origin, ReviewState, Text
from prowbot.plugins.review.entries import Cause, Entry, Kind
from prowbot.plugins.review.history import removed_after
from prowbot.plugins.review.ledger import grant
from prowbot.plugins.review.lgtm.keeping import author_is_trusted, diff_if_kept, tree_comment, tree_of
from prowbot.plugins.review.lgtm.options import OPTIONS
from prowbot.plugins.review.lgtm.rights import may_review

LGTM = "lgtm"


async def past_lgtms(ctx: Context, past: AdoptionHistory) -> list[Entry]:
    """The label says whether there is an lgtm, and the history says whose, and whether it still holds."""
    added = past.added(LGTM)
    if not (past.item.has_label(LGTM) and past.item.pull and added and added.actor):
        return []
    head = past.item.pull.head_sha
    outlasts_pushes = await author_is_trusted(ctx) or await _has_stored_tree(ctx, past, added.actor, head)
    by_prow = past.may_be_prow(added.actor)

    def holds(origin: Origin) -> bool:
        """The proof is a review's commit, or Prow's label, which a push ends. Dates can only speak against it."""
        is_proven = origin.head == head if origin.head else by_prow
        return outlasts_pushes or (is_proven and not past.moved_after(origin))

    said, cancelled = await _said(ctx, past, added)
    given = [(origin, cause) for origin, cause in said if holds(origin)]
    if not given and not cancelled and holds(added) and added.actor != past.item.author:
        # Prow's label only repeats what was said. It stands for itself when that has been edited or deleted.
        vouches = not said if by_prow else await may_review(ctx, added.actor)
        given = [(added, Cause.LABEL)] if vouches else []

    diff = await diff_if_kept(ctx) if given and past.revision == ctx.revision else None
    entries = [grant(ctx, Kind.LGTM, cause, origin, adopted=True, fingerprint=diff) for origin, cause in given]
    return [replace(entry, head_sha=head, revision=past.revision) for entry in entries]


async def _said(ctx: Context, past: AdoptionHistory, added: Origin) -> tuple[list[tuple[Origin, Cause]], bool]:
    """The lgtms that reviewers have given and nobody has cancelled, and whether a cancel followed the label."""
    said: list[tuple[Origin, Cause]] = []
    cancelled = False
    for text, commands in past.texts():
        if removed_after(past, LGTM, text):
            continue
        typed = ["no_issue" in each.arguments for each in commands if each.name in ("lgtm", "remove-lgtm")]
        is_author = text.author == past.item.author
        for gives in typed or _review_as_commands(ctx, text):
            if gives and not is_author and text.updated_at == text.created_at and await may_review(ctx, text.author):
                said.append((Origin.of(text), Cause.COMMAND if typed else Cause.REVIEW))
            elif not gives and (is_author or await may_review(ctx, text.author)):
                said.clear()
                cancelled = text.created_at > added.stamp.at
    return said, cancelled


def _review_as_commands(ctx: Context, text: Text) -> list[bool]:
    is_verdict = text.review_state in (ReviewState.APPROVED, ReviewState.CHANGES_REQUESTED)
    counts = is_verdict and ctx.options(OPTIONS).review_acts_as_lgtm
    return [text.review_state is ReviewState.APPROVED] if counts else []


async def _has_stored_tree(ctx: Context, past: AdoptionHistory, labeller: str, head: str) -> bool:
    if not ctx.options(OPTIONS).store_tree_hash or (labeller == past.item.author and labeller not in past.bots):
        return False
    wanted = tree_comment(await tree_of(ctx, head))
    return any(
        text.author == labeller and text.updated_at == text.created_at and text.body.startswith(wanted)
        for text in past.history.texts
        if not removed_after(past, LGTM, text)
    )
