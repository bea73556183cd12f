"""Labels that ask for a pick, such as `cherrypick/release-4.10`."""

from sqlalchemy import select

from prowbot.api import Context, SetLabel
from prowbot.db.tables import OutboxRow
from prowbot.plugins.backports.cherrypicker.options import OPTIONS
from prowbot.plugins.backports.cherrypicker.picks import Pick, RequestSource


def _branch_of_label(ctx: Context, label: str) -> str:
    """Empty for any other label."""
    prefix = ctx.options(OPTIONS).label_prefix
    return label[len(prefix) :] if label.lower().startswith(prefix.lower()) else ""


def was_label_removed(ctx: Context, pick: Pick) -> bool:
    by_label = pick.way in (RequestSource.LABEL, RequestSource.OLD_LABEL)
    return by_label and not ctx.item.has_label(ctx.options(OPTIONS).label_prefix + pick.branch)


async def _label_requester(ctx: Context, label: str, actor: str) -> str:
    """A label that we added is for whoever said `/label`. If nobody did, it is for the author."""
    if not ctx.is_ours(actor):
        return actor
    query = select(OutboxRow.asked_by).filter_by(
        repo=ctx.repo, number=ctx.item.ref.number, target=SetLabel(label).target
    )
    return await ctx.query(lambda connection: connection.scalar(query)) or ctx.item.author
