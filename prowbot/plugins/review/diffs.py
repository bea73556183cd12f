"""Keeps the diffs that people have approved, and tells which files have changed since."""

from functools import partial

from sqlalchemy import Connection, PrimaryKeyConstraint, select
from sqlalchemy.orm import Mapped

from prowbot.api import ChangedFile, Context, Gone, ItemRef, NotYet, Record, Save, fact, facts
from prowbot.db.records import as_records
from prowbot.github import TreeEntry
from prowbot.model.errors import Invalid
from prowbot.model.stored import from_json, to_json
from prowbot.plugins.review.fingerprint import content_of, tree_entries


class ReviewedDiff(Record, kw_only=True):
    """The changed files of a revision that someone has approved. GitHub lists only those of the newest."""

    __tablename__ = "reviewed_diffs"
    __table_args__ = (PrimaryKeyConstraint("repo", "number", "revision"),)

    revision: Mapped[int]
    head_sha: Mapped[str]
    data: Mapped[str]


async def keep_diff(ctx: Context) -> list[Save]:
    """Save the present diff, unless it is saved already or is not wholly known."""
    if (kept := await reviewed_diff(ctx, ctx.revision)) and kept.revision == ctx.revision:
        return []
    changes = await facts.changed_files(ctx)
    diff = ReviewedDiff(revision=ctx.revision, head_sha=ctx.pull.head_sha, data=to_json(changes.files, facts.Files))
    return [Save(diff)] if changes.complete else []


@fact
async def reviewed_diff(ctx: Context, revision: int) -> ReviewedDiff | None:
    """The latest diff that was kept of this revision or an earlier one."""
    return await ctx.query(partial(_load, ref=ctx.item.ref, revision=revision))


async def changed_since(ctx: Context, diff: ReviewedDiff, check_trees: bool = True) -> frozenset[str] | None:
    """The paths whose diff is no longer the one that was kept, or None if we cannot tell. A clean rebase gives none.

    Without `check_trees` it costs no request, but may miss a change of mode or an edit that was moved within its file.
    """
    changes = await facts.changed_files(ctx)
    old_files: facts.Files = from_json(diff.data, facts.Files)
    if not changes.complete:
        return None
    old = {file.path: file for file in old_files}
    same = [file for file in changes.files if file.path in old and _is_same_edit(old[file.path], file)]

    if same and check_trees:
        before = await _old_tree_entries(ctx, diff, old_files)
        after = await tree_entries(ctx, ctx.revision, ctx.pull.head_sha, changes.files)
        if before is None or after is None:
            return None
        same = [file for file in same if _is_same_in_tree(old[file.path], file, before, after)]

    same_paths = {file.path for file in same}
    changed = tuple(file for file in (*old_files, *changes.files) if file.path not in same_paths)
    return frozenset(facts.Changes(changed, complete=True).paths)


def _is_same_edit(old: ChangedFile, new: ChangedFile) -> bool:
    if (old.status, old.previous_path) != (new.status, new.previous_path):
        return False
    return content_of(old) == content_of(new) or (new.edit_digest is not None and old.edit_digest == new.edit_digest)


def _is_same_in_tree(
    old: ChangedFile, new: ChangedFile, before: dict[str, TreeEntry], after: dict[str, TreeEntry]
) -> bool:
    """An edit that has moved to other lines is the same only if the base has moved it, which alters the file's size."""
    if new.status == "removed":
        return True
    has_moved = content_of(old) != content_of(new)
    was, now = before[old.path], after[new.path]
    return was.mode == now.mode and not (has_moved and was.size == now.size)


async def _old_tree_entries(ctx: Context, diff: ReviewedDiff, files: facts.Files) -> dict[str, TreeEntry] | None:
    try:
        return await tree_entries(ctx, diff.revision, diff.head_sha, files)
    except (Gone, Invalid, NotYet):  # GitHub may drop a commit that was pushed over
        return None


def _load(connection: Connection, ref: ItemRef, revision: int) -> ReviewedDiff | None:
    rows = select(ReviewedDiff.__table__).filter_by(repo=ref.repo, number=ref.number)
    latest = rows.where(ReviewedDiff.revision <= revision).order_by(ReviewedDiff.revision.desc()).limit(1)
    return next(iter(as_records(ReviewedDiff, connection.execute(latest).all())), None)
