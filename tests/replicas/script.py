"""What people do in the chaos test, and what is left to compare afterwards."""

import random
import re
from collections import Counter
from datetime import timedelta

from prowbot.db.tables import AuditRow, CommandRow
from prowbot.testing.world import ACCESS, FILES, LABELS
from tests.harness.databases import rows

PLUGINS = "assign label hold lgtm approve retitle require-matching-label"
OPTIONS = "require_matching_label: [{org: acme, prs: true, regexp: ^kind/, missing_label: needs-kind}]"
PULLS = 40
OPEN_BEFORE = 30  # the others are opened in the storm, where a command can overtake the opening
COMMANDS = 1000
IDLE = "/remove-area docs"  # nobody adds it

# erin writes the pull requests. A line with {n} is unlike any other, so its loss or its double shows by itself.
LINES = [
    ("dave", "/hold reason {n}"),
    ("carol", "/hold cancel"),
    ("erin", "/kind bug"),
    ("dave", "/remove-kind bug"),
    ("bob", "/area api"),
    ("erin", "/remove-area api"),
    ("erin", IDLE),
    ("bob", "/lgtm"),
    ("bob", "/lgtm cancel"),
    ("bob", "/approve"),
    ("bob", "/approve cancel"),
    ("carol", "/approve"),
    ("carol", "/approve cancel"),
    ("erin", "/assign @carol"),
    ("carol", "/unassign"),
    ("alice", "/retitle Title {n}"),
    ("dave", "/kind nonsense-{n}"),
    ("oscar", "/area nonsense-{n}"),
]

# These follow an opening with `/kind bug`, and all arrive last first.
SWAPPED = [("bob", "/lgtm"), ("dave", "/hold"), ("dave", "/hold cancel"), ("dave", "/remove-kind bug")]


def write_script(seed):
    """(pull, person, line). People talk in bursts, so that commands which conflict are close enough to swap."""
    dice = random.Random(seed)
    script = []
    while len(script) < COMMANDS:
        pull, theme = dice.randrange(PULLS), dice.randrange(len(LINES))
        for _ in range(dice.randint(1, 4)):
            person, line = LINES[(theme + dice.randrange(3)) % len(LINES)]
            script.append((pull, person, line.format(n=len(script))))
    return script[:COMMANDS]


class Stage:
    def __init__(self, github):
        self.github = github
        self.pulls = {}
        self.repo = github.create_repo("acme/widget", FILES, LABELS)
        for login, level in ACCESS.items():
            self.repo.add_member(github.person(login), level)
        github.set_rate_limit(100_000, 100_000, timedelta(days=1))

    async def prepare(self):
        for pull in range(OPEN_BEFORE):
            await self.open(pull)

    async def open(self, name, body=""):
        files = {"api/types.py": f"{name}\n", "docs/guide.md": f"{name}\n"}
        self.pulls[name] = await self.github.person("erin").open_pull(self.repo, files=files, body=body)

    async def say(self, pull, person, line):
        if pull not in self.pulls:
            await self.open(pull)
        await self.github.person(person).comment(self.pulls[pull], line)

    async def converse(self, name):
        await self.open(name, body="/kind bug")
        for person, line in SWAPPED:
            await self.say(name, person, line)

    def end_state(self, database):
        """Only some reactions: whether other commands had anything left to change depends on the order of arrival."""
        state = {}
        taken, audit = rows(database, CommandRow), rows(database, AuditRow)
        for pull in self.pulls.values():
            comments = [comment.body for comment in pull.bot_comments]
            replies = [body for body in comments if "<!-- prowbot reply:" in body]
            notes = [note for note in audit if note.number == pull.number and note.subject.startswith("/")]
            facets = {
                "labels": pull.labels,
                "assignees": pull.assignees,
                "title": pull.title,
                "replies": Counter(sentence for body in replies for sentence in _sentences(body)),
                "topics": sorted(self._without_ids(body, pull) for body in comments if body not in replies),
                "reactions": [comment.reactions for comment in pull.comments if comment.body == IDLE],
                "commands taken": sum(row.number == pull.number for row in taken),
                "commands audited": Counter((note.actor, note.subject, note.outcome) for note in notes),
            }
            state |= {f"{name} of {pull}": value for name, value in facets.items()}
        return state

    def _without_ids(self, body, pull):
        """A link to a person's comment stays one to that comment."""
        places = {str(each.id): str(n) for n, each in enumerate(c for c in pull.comments if c not in pull.bot_comments)}
        body = re.sub(r"(?<=issuecomment-)\d+", lambda id: places[id[0]], body)
        return re.sub(r"127\.0\.0\.1:\d+|\b[0-9a-f]{40}\b", "…", body)


def _sentences(reply):
    """Commands that waited for the same retry are answered in one comment. A cancel may overtake its approval."""
    lines = reply.partition("<!-- prowbot")[0].lower().splitlines()
    lines = [line for line in lines if "no approval to withdraw" not in line]
    return [sentence for line in lines if (sentence := re.sub(r"^(@\w+ ?|- )", "", line))]
