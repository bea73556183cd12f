"""The real bot, in the test's own event loop."""

import errno
import textwrap
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from datetime import timedelta

from sqlalchemy import select

from prowbot.app import running
from prowbot.config.settings import Settings
from prowbot.db.tables import DeadLetterRow, ItemRow, TaskRow
from prowbot.engine.state.item_state import ItemState
from prowbot.model.errors import Unavailable
from prowbot.model.stored import from_json
from prowbot.plugins import load_plugins

_REPLY = "\n\n<!-- prowbot reply:"


class Bot:
    def __init__(self, github, folder, database_url):
        self.github = github
        self.config_dir = folder / "config"
        self.plugins = list(load_plugins())
        self.settings = {
            "github_api_url": github.api_url,
            "github_token": github.token,
            "webhook_secret": github.webhook_secret,
            "data_dir": folder / "data",
            "database_url": database_url,
        }
        self.waits_for_jobs = True  # set it to False to act while a job is running
        self.app = None
        self._port = 0
        self._stack = AsyncExitStack()
        self._replies_read = defaultdict(int)

    def configure(self, plugins, plugins_yaml="", config_yaml="", prowbot_yaml="", labels_yaml=""):
        """Switches on these plugins for the organisation `acme`, from the next start."""
        enabled = f"plugins:\n  acme:\n    plugins: [{', '.join(plugins.split())}]\n"
        self.config_dir.mkdir(exist_ok=True)
        (self.config_dir / "plugins.yaml").write_text(enabled + textwrap.dedent(plugins_yaml))
        (self.config_dir / "config.yaml").write_text(textwrap.dedent(config_yaml))
        no_resync = "" if "resync:" in prowbot_yaml else "\nresync: {every: 0}\n"  # it would add requests to any wait
        (self.config_dir / "prowbot.yaml").write_text(textwrap.dedent(prowbot_yaml) + no_resync)
        (self.config_dir / "labels.yaml").write_text(textwrap.dedent(labels_yaml))

    async def start(self):
        try:
            await self._serve(self._port)  # as before, so that the links in its comments and statuses stay
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            await self._serve(0)
        with suppress(Unavailable):
            await self.app.services.github.login()  # as `prowbot serve` does, so that no test counts this request
        self.github.connect(f"{self.app.url}/hook", lambda: self.app.runner.idle(slow_work=self.waits_for_jobs))
        await self.github.settle()

    async def _serve(self, port):
        settings = Settings.of(**self.settings)
        server = running(settings, self.config_dir, self.github.clock, port=port, plugins=self.plugins)
        self.app = await self._stack.enter_async_context(server)
        self._port = int(self.app.url.rpartition(":")[2])

    async def stop(self):
        """Webhooks are lost until the next start."""
        self.github.disconnect()
        await self._stack.aclose()
        self.app = None

    async def restart(self):
        assert self._port or not self.github.threads, "the test has acted before the bot's late start"
        await self.stop()
        await self.start()

    async def wait(self, **duration):
        """Moves the clock, as in `wait(minutes=5)`, and lets the bot do what has become due."""
        self.github.clock.advance(timedelta(**duration))
        await self.github.settle()

    async def rows(self, table):
        query = select(table).order_by(*table.__table__.primary_key)
        found = await self.app.services.database.read(lambda connection: connection.execute(query).all(), indexed=True)
        return [table(**row._asdict()) for row in found]

    def replies(self, thread):
        """Those posted since the last call. A reply that no test has asked for fails the test."""
        posted = [comment.body.partition(_REPLY)[0] for comment in thread.bot_comments if _REPLY in comment.body]
        read, self._replies_read[repr(thread)] = self._replies_read[repr(thread)], len(posted)
        return posted[read:]

    def reply(self, thread):
        """The one new reply."""
        replies = self.replies(thread)
        assert len(replies) == 1, f"expected one new reply, and there are {replies}"
        return replies[0]

    def topic(self, thread, name):
        """The bot's one comment on a topic, such as "approval", or None."""
        found = [comment for comment in thread.bot_comments if f"<!-- prowbot comment:{name} -->" in comment.body]
        assert len(found) < 2, f"the {name} comment is doubled"
        return found[0] if found else None

    async def take_dead_letters(self):
        """Returns them and discards them. One that is left fails the test."""
        letters = await self.rows(DeadLetterRow)
        await self.app.services.database.write(lambda connection: connection.execute(DeadLetterRow.__table__.delete()))
        return letters

    async def loose_ends(self):
        """What a test should have seen to its end."""
        ends = [f"unexpected reply: {reply}" for thread in self.github.threads for reply in self.replies(thread)]
        if self.app:
            ends += [f"dead letter: {letter.error}" for letter in await self.rows(DeadLetterRow)]
            ends += [f"task still failing: {task.error}" for task in await self.rows(TaskRow) if task.error]
            ends += [f"plugin still failing: {retry.cause}" for retry in await self._retries()]
        return ends

    async def _retries(self):
        states = [from_json(item.state_json, ItemState) for item in await self.rows(ItemRow)]
        return [retry for state in states for retry in state.retries.values()]
