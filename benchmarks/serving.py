"""Starts the bot against the simulator: in this process, or as a process of its own."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from prowbot.app import running
from prowbot.config.settings import Settings
from prowbot.simulator import Simulator


@asynccontextmanager
async def in_process(folder: Path, github: Simulator, **more: str) -> AsyncIterator[None]:
    """A person's action then returns once the bot is idle."""
    settings = Settings.of(
        github_api_url=github.api_url,
        github_token=github.token,
        webhook_secret=github.webhook_secret,
        data_dir=folder / "data",
        **more,
    )
    async with running(settings, folder, github.clock) as app:
        github.connect(f"{app.url}/hook", app.runner.idle)
        yield


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def launch(folder: Path, github: Simulator, port: int, **more: str) -> asyncio.subprocess.Process:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PROWBOT_")}
    environment |= {
        "PROWBOT_GITHUB_API_URL": github.api_url,
        "PROWBOT_GITHUB_TOKEN": github.token,
        "PROWBOT_WEBHOOK_SECRET": github.webhook_secret,
        "PROWBOT_DATA_DIR": str(folder / "data"),
    }
    environment |= {f"PROWBOT_{name.upper()}": value for name, value in more.items()}
    command = [sys.executable, "-m", "prowbot", "serve", "--config", str(folder / "config"), "--port", str(port)]
    return await asyncio.create_subprocess_exec(*command, env=environment, stderr=asyncio.subprocess.PIPE)


async def connect(server: asyncio.subprocess.Process, github: Simulator, port: int) -> None:
    """Once it listens. A person's action then returns as soon as its webhooks are delivered."""

    async def nothing() -> None:
        pass

    assert server.stderr
    await server.stderr.readuntil(b"listening on")
    github.connect(f"http://127.0.0.1:{port}/hook", nothing)
