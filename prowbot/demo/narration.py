"""Plays a pull request through the real server, against the simulator, and prints the conversation."""

import re
import tempfile
from collections.abc import Awaitable
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown
from rich.padding import Padding
from rich.text import Text

from prowbot.app import running
from prowbot.config.settings import Settings
from prowbot.model.clock import ManualClock
from prowbot.simulator import Person, Simulator, Thread

PLUGINS_YAML = "plugins: {acme: {plugins: [approve, assign, hold, label, lgtm, lifecycle]}}\n"
FILES = {
    "OWNERS": "approvers: [alice]\n",
    "api/OWNERS": "approvers: [bob]\n",
    "docs/OWNERS": "approvers: [carol]\n",
}
_HTML = re.compile(r"<!--.*?-->|</?(?:details|summary)[^>]*>")


class Narrator:
    """Prints what a person does, and then what the bot has changed on the pull request."""

    def __init__(self, console: Console, pull: Thread) -> None:
        self._console = console
        self._pull = pull
        self._labels_seen = 0
        self._assignees: set[str] = set()
        self._comments: dict[int, str] = {}

    async def says(self, person: Person, text: str) -> None:
        await self.does(person, f"comments: {text}", person.comment(self._pull, text))

    async def does(self, person: Person, what: str, action: Awaitable[object]) -> None:
        await action
        self.tell(person, what)

    def tell(self, person: Person, what: str) -> None:
        self._console.print(Text.assemble("\n", (person.login, "bold cyan"), f" {what}"))
        for change, label in self._pull.label_history[self._labels_seen :]:
            self._bot(f"{'adds' if change == 'labeled' else 'removes'} the label {label}")
        for login in sorted(self._pull.assignees - self._assignees):
            self._bot(f"assigns {login}")
        for comment in self._pull.bot_comments:
            if self._comments.get(comment.id) != comment.body:
                self._bot("edits its comment:" if comment.id in self._comments else "comments:")
                self._console.print(Padding(Markdown(_HTML.sub("", comment.body)), (0, 0, 0, 6), expand=False))
                self._comments[comment.id] = comment.body
        self._labels_seen, self._assignees = len(self._pull.label_history), self._pull.assignees

    def _bot(self, what: str) -> None:
        self._console.print(Text.assemble("  ", ("prowbot", "bold green"), f" {what}"))


async def play(console: Console) -> None:
    clock = ManualClock()
    with tempfile.TemporaryDirectory(prefix="prowbot-demo-") as scratch:
        folder = Path(scratch)
        (folder / "plugins.yaml").write_text(PLUGINS_YAML)
        async with Simulator(folder / "github", clock) as github:
            settings = Settings.of(
                github_api_url=github.api_url,
                github_token=github.token,
                webhook_secret=github.webhook_secret,
                data_dir=folder / "data",
            )
            async with running(settings, folder, clock) as app:
                github.connect(f"{app.url}/hook", app.runner.idle)
                console.print(f"The real server is on {app.url}. GitHub and its people are simulated.", highlight=False)
                await _story(github, console)


async def _story(github: Simulator, console: Console) -> None:
    repo = github.create_repo("acme/widget", FILES, labels=["kind/bug", "kind/feature"])
    bob, carol, dave, erin = people = [github.person(login) for login in ("bob", "carol", "dave", "erin")]
    for person in (github.person("alice"), *people):
        repo.add_member(person)

    changes = {"api/retry.py": "ATTEMPTS = 3\n", "docs/retry.md": "Calls are retried.\n"}
    pull = await erin.open_pull(repo, changes, title="Retry failed calls", body="/kind feature")
    narrator = Narrator(console, pull)
    narrator.tell(erin, f"opens a pull request that changes {' and '.join(changes)}, described as: /kind feature")

    await narrator.says(erin, "/lgtm")
    await narrator.says(dave, "/lgtm")
    await narrator.says(bob, "/hold three attempts may be too few")
    await narrator.does(erin, "pushes a commit", erin.push(pull, {"api/retry.py": "ATTEMPTS = 5\n"}))
    await narrator.says(bob, "/aprove")
    await narrator.says(bob, "/approve")
    await narrator.says(bob, "/hold cancel")
    await narrator.says(dave, "/lgtm")
    await narrator.does(carol, "submits an approving review", carol.review(pull, "approve"))

    labels = ", ".join(sorted(pull.labels))
    console.print(f"\nThe pull request ends with {labels}, after {len(github.calls)} requests to GitHub.")
