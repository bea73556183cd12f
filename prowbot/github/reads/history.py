"""Reads an item's timeline: its comments, reviews, label changes and pushes."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from operator import attrgetter

from pydantic import BaseModel, ConfigDict

from prowbot.github.messages import Shape, parse
from prowbot.github.payloads import Comment, Label, Review, Time, User, login_of
from prowbot.github.session import RepoSession, read_all
from prowbot.model.effects import SetAssignee, SetLabel, SetMilestone, SetOpen, SetReviewer, SetTitle, Write
from prowbot.model.items import Change, History, LabelChange, Text, TextKind, TimelineEntry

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

    def text(self) -> Text | None:
        """Return the comment or the submitted review that this entry is, if any."""
        if self.event == "commented":
            return self.read(Comment).to_text(TextKind.COMMENT)
        return self.read(Review).to_text() if self.event == "reviewed" else None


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


async def read_timeline(session: RepoSession, number: int, is_pull: bool) -> list[TimelineEntry]:
    """List an item's comments, reviews, commits and other events, for judging how long it has been idle."""
    timeline, texts = await _read(session, number, is_pull)
    found = [TimelineEntry(kind="commented", actor=text.author, at=text.created_at, text=text) for text in texts]
    for entry in timeline:
        if entry.event == "committed":
            found.append(TimelineEntry(kind="committed", actor=None, at=entry.read(_Commit).committer.date))
        elif entry.event and entry.event not in ("commented", "reviewed") and getattr(entry, "created_at", None):
            change = entry.read(_Change)
            label = change.label.name.lower() if change.label else ""
            found.append(
                TimelineEntry(kind=entry.event, actor=login_of(change.actor), at=change.created_at, label=label)
            )
    return found


async def read_history(session: RepoSession, number: int, is_pull: bool) -> History:
    timeline, texts = await _read(session, number, is_pull)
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
            case "committed":
                # The committer chooses this date; the timeline does not say when a commit was pushed.
                moves.append(entry.read(_Commit).committer.date)
            case "head_ref_force_pushed" | "base_ref_changed":
                moves.append(entry.read(_Dated).created_at)
            case "transferred":
                transfers.append(entry.read(_Dated).created_at)

    return History(
        texts=tuple(sorted(texts, key=attrgetter("created_at"))),
        changes=tuple(sorted(changes, key=attrgetter("at"))),
        moved_at=max(moves, default=None),
        accounts=accounts | {text.author_id: text.author for text in texts if text.author_id},
        transferred_at=max(transfers, default=None),
        base_rewritten_at=_base_rewritten_at(timeline),
    )


async def _read(session: RepoSession, number: int, is_pull: bool) -> tuple[list[_Entry], list[Text]]:
    """Return the timeline, and all comments and reviews. Code comments are not in the timeline, and take a request."""
    entries = read_all(session, _Entry, session.path("issues", number, "timeline"))
    if is_pull:
        timeline, on_code = await asyncio.gather(
            entries, read_all(session, Comment, session.path("pulls", number, "comments"))
        )
    else:
        timeline, on_code = await entries, []
    texts = [text for entry in timeline if (text := entry.text())]
    return timeline, texts + [comment.to_text(TextKind.CODE_COMMENT) for comment in on_code]


def _base_rewritten_at(timeline: list[_Entry]) -> datetime | None:
    """Return the time of the last force-push to the base, unless a rebase or a change of base has followed it."""
    for entry in reversed(timeline):
        if entry.event == "base_ref_force_pushed":
            return entry.read(_Dated).created_at
        if entry.event in ("head_ref_force_pushed", "base_ref_changed"):
            break
    return None
