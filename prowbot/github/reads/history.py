"""Reads an item's `History` from its timeline: comments, reviews, label changes and pushes."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from operator import attrgetter

from pydantic import BaseModel, ConfigDict

from prowbot.github.messages import Shape, parse
from prowbot.github.payloads import Comment, Label, Review, Time, User, login_of
from prowbot.github.session import RepoSession, read_all
from prowbot.model.effects import SetAssignee, SetLabel, SetMilestone, SetOpen, SetReviewer, SetTitle, Write
from prowbot.model.items import Change, History, LabelChange, Text, TextKind

# For each kind of timeline event, a write to the same target, given the name of the label or the person.
_WRITES: dict[str, Callable[[str], Write]] = {
    **dict.fromkeys(["labeled", "unlabeled"], SetLabel),
    **dict.fromkeys(["assigned", "unassigned"], SetAssignee),
    **dict.fromkeys(["review_requested", "review_request_removed"], SetReviewer),
    **dict.fromkeys(["closed", "reopened"], lambda _: SetOpen(open=True, is_pull=False)),
    **dict.fromkeys(["milestoned", "demilestoned"], lambda _: SetMilestone(None, None)),
    "renamed": SetTitle,
}


class _Entry(BaseModel):
    """A timeline entry of any kind. Only the kinds that prowbot uses are validated."""

    model_config = ConfigDict(extra="allow")

    event: str | None = None

    def read(self, shape: type[Shape]) -> Shape:
        return parse(shape, self.model_extra, f"a {self.event} event in GitHub's timeline")


class _Dated(BaseModel):
    created_at: Time


class _Change(_Dated):
    actor: User | None = None
    label: Label | None = None
    assignee: User | None = None
    requested_reviewer: User | None = None

    def to_change(self, event: str) -> Change:
        name = self.label.name if self.label else login_of(self.assignee or self.requested_reviewer)
        target, actor = _WRITES[event](name).target, login_of(self.actor)
        if self.label:
            return LabelChange(target=target, actor=actor, at=self.created_at, label=name, added=event == "labeled")
        return Change(target=target, actor=actor, at=self.created_at)


class _Committer(BaseModel):
    date: Time


class _Commit(BaseModel):
    committer: _Committer


async def read_history(session: RepoSession, number: int, is_pull: bool) -> History:
    timeline = read_all(session, _Entry, session.path("issues", number, "timeline"))
    if not is_pull:
        return _assemble(await timeline, code_comments=[])

    code_comments = read_all(session, Comment, session.path("pulls", number, "comments"))
    return _assemble(*await asyncio.gather(timeline, code_comments))


def _assemble(timeline: list[_Entry], code_comments: list[Comment]) -> History:
    texts: list[Text] = []
    changes: list[Change] = []
    moves: list[datetime] = []
    accounts: dict[int, str] = {}
    transfers: list[datetime] = []

    for entry in timeline:
        if entry.event in _WRITES:
            change = entry.read(_Change)
            changes.append(change.to_change(entry.event))
            if change.actor and change.actor.id:
                accounts[change.actor.id] = change.actor.login
        match entry.event:
            case "commented":
                texts.append(entry.read(Comment).to_text(TextKind.COMMENT))
            case "reviewed" if review := entry.read(Review).to_text():
                texts.append(review)
            case "committed":
                # The committer chooses this date; the timeline does not say when a commit was pushed.
                moves.append(entry.read(_Commit).committer.date)
            case "head_ref_force_pushed" | "base_ref_changed":
                moves.append(entry.read(_Dated).created_at)
            case "transferred":
                transfers.append(entry.read(_Dated).created_at)

    texts += [comment.to_text(TextKind.CODE_COMMENT) for comment in code_comments]
    return History(
        texts=tuple(sorted(texts, key=attrgetter("created_at"))),
        changes=tuple(sorted(changes, key=attrgetter("at"))),
        moved_at=max(moves, default=None),
        accounts=accounts | {text.author_id: text.author for text in texts if text.author_id},
        transferred_at=max(transfers, default=None),
        base_rewritten_at=_base_rewritten_at(timeline),
    )


def _base_rewritten_at(timeline: list[_Entry]) -> datetime | None:
    """Return the time of the last force-push to the base, unless a rebase or a change of base has followed it."""
    for entry in reversed(timeline):
        if entry.event == "base_ref_force_pushed":
            return entry.read(_Dated).created_at
        if entry.event in ("head_ref_force_pushed", "base_ref_changed"):
            break
    return None
