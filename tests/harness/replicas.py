"""Real `prowbot serve` processes that share a database."""

import asyncio
import itertools
import json
import os
from functools import partial

import pytest

PUBLIC_URL = "https://bot.example.com"
PATIENCE = 120  # seconds; it only turns a hang into a failure


class Replica:
    def __init__(self, launch, environment, disks):
        self.url = None  # while it is not listening
        self.log = []
        self.environment = environment
        self.process = None
        self._launch = launch
        self._disks = disks
        self._reading = None
        self.lose_disk()

    def lose_disk(self):
        """It then starts as a stranger, which cannot resume the work of the process before it."""
        self.environment["PROWBOT_DATA_DIR"] = str(next(self._disks))

    async def start(self):
        """Returns whether it came up."""
        self.process = await self._launch(self.environment)
        decided = asyncio.Event()
        self._reading = asyncio.create_task(self._read(decided))
        await asyncio.wait_for(decided.wait(), PATIENCE)
        return self.url is not None

    async def kill(self):
        self.url = None
        if self.process:
            if self.process.returncode is None:
                self.process.kill()
            await asyncio.wait_for(self._reading, PATIENCE)

    async def _read(self, decided):
        async for line in self.process.stderr:
            self.log.append(line.decode())
            if b"listening on " in line:
                self.url = json.loads(line)["event"].removeprefix("listening on ")
                decided.set()
        self.url = None
        await self.process.wait()
        decided.set()


class Fleet:
    def __init__(self, folder, github, database_url, launch):
        self._launch = launch
        self.replicas = []
        self.config_dir = folder / "config"
        self._disks = (folder / f"disk-{number}" for number in itertools.count())
        self._settings = {
            "GITHUB_API_URL": github.api_url,
            "GITHUB_TOKEN": github.token,
            "WEBHOOK_SECRET": github.webhook_secret,
            "DATABASE_URL": database_url,
            "PUBLIC_URL": PUBLIC_URL,
            "LOG_FORMAT": "json",
        }

    def configure(self, plugins):
        """Without the resync, which would make up for what a replica has lost."""
        self.config_dir.mkdir()
        (self.config_dir / "plugins.yaml").write_text(f"plugins: {{acme: {{plugins: [{', '.join(plugins.split())}]}}}}")
        (self.config_dir / "prowbot.yaml").write_text("resync: {every: 0}")

    def add(self, *arguments, **settings):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PROWBOT_")}
        environment |= {f"PROWBOT_{name}": value for name, value in (self._settings | settings).items()}
        command = ["serve", "--config", str(self.config_dir), "--port", "0", *arguments]
        self.replicas.append(Replica(partial(self._launch, command), environment, self._disks))
        return self.replicas[-1]

    async def start(self):
        """All at once."""
        assert all(await asyncio.gather(*(replica.start() for replica in self.replicas))), self.log

    @property
    def log(self):
        return [line for replica in self.replicas for line in replica.log]


@pytest.fixture
async def fleet(tmp_path, github, database_url, launch):
    fleet = Fleet(tmp_path, github, database_url, launch)
    yield fleet
    for replica in fleet.replicas:
        await replica.kill()
    (tmp_path / "replicas.log").write_text("".join(fleet.log))
