"""Renders the timeline of a simulated issue or pull request as GitHub would show it."""

import re
from dataclasses import dataclass, field
from datetime import datetime

import cmarkgfm
from markupsafe import Markup

from prowbot.simulator import Thread
from prowbot.simulator.git.objects import Commit
from prowbot.simulator.github import records

# Removed before rendering, because cmark's safe mode would also drop the text next to these tags.
_FOLDS = re.compile(r"<!--.*?-->|</?(?:details|summary|sub)[^>]*>")
_IMAGE = re.compile(r'<img src="[^"]*" alt="([^"]*)"[^>]*>')
_REVIEWS = {"approved": "approved these changes", "changes_requested": "requested changes"}
_EVENTS = {"labeled": "added", "unlabeled": "removed", "renamed": "changed the title"}
_REACTIONS = {"+1": "👍", "-1": "👎", "eyes": "👀", "confused": "😕", "rocket": "🚀"}


@dataclass(slots=True)
class Entry:
    who: str
    did: str
    at: datetime
    anchor: str = ""
    body: Markup | None = None
    labels: list[str] = field(default_factory=list)
    reactions: str = ""


def timeline(thread: Thread, bot: str) -> list[Entry]:
    issue = thread.record
    entries = [
        Entry(thread.author, "opened this", issue.created_at, body=render_markdown(thread.body or "*No description.*"))
    ]
    for record in issue.timeline:
        entry, last = _entry(record, bot), entries[-1]
        if (
            entry.labels
            and (entry.who, entry.did) == (last.who, last.did)
            and (entry.at - last.at).total_seconds() < 60
        ):
            last.labels += entry.labels
        else:
            entries.append(entry)
    return entries


def render_markdown(markdown: str) -> Markup:
    """Render Markdown without raw HTML, dangerous links, or images, which would be fetched from elsewhere."""
    options = cmarkgfm.Options.CMARK_OPT_HARDBREAKS
    html = cmarkgfm.markdown_to_html_with_extensions(markdown, options, ["table", "autolink", "strikethrough"])
    return Markup(_IMAGE.sub(r"\1", html))


def _entry(record: records.Event | records.Comment | records.Review | Commit, bot: str) -> Entry:
    match record:
        case records.Comment(author=author):
            return Entry(
                author.login,
                "commented, and edited it" if record.edits else "commented",
                record.created_at,
                anchor=f"issuecomment-{record.id}",
                body=render_markdown(_FOLDS.sub("", record.body) if author.login == bot else record.body),
                reactions=" ".join(_REACTIONS.get(each.content, each.content) for each in record.reactions),
            )
        case records.Review():
            did = _REVIEWS.get(record.state.lower(), "reviewed")
            body = render_markdown(record.body) if record.body else None
            return Entry(record.author.login, did, record.created_at, f"pullrequestreview-{record.id}", body)
        case records.Event(details=details):
            did = _EVENTS.get(record.name, record.name.replace("_", " "))
            whom = (details.get("assignee") or details.get("requested_reviewer") or {}).get("login", "")
            labels = [label["name"]] if (label := details.get("label")) else []
            return Entry(record.actor.login, f"{did} {whom}".strip(), record.created_at, labels=labels)
        case _:
            return Entry(record.author.name, f"committed {record.sha[:7]}", record.committer.at)
