"""Starts `prowbot serve` as a process of its own, against the simulator."""

import asyncio
import os
import socket
import sys
from pathlib import Path

from prowbot.simulator import Simulator


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def launch(folder: Path, github: Simulator, port: int) -> asyncio.subprocess.Process:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PROWBOT_")}
    environment |= {
        "PROWBOT_GITHUB_API_URL": github.api_url,
        "PROWBOT_GITHUB_TOKEN": github.token,
        "PROWBOT_WEBHOOK_SECRET": github.webhook_secret,
        "PROWBOT_DATA_DIR": str(folder / "data"),
    }
    command = [sys.executable, "-m", "prowbot", "serve", "--config", str(folder / "config"), "--port", str(port)]
    return await asyncio.create_subprocess_exec(*command, env=environment, stderr=asyncio.subprocess.PIPE)


async def connect(server: asyncio.subprocess.Process, github: Simulator, port: int) -> None:
    """Once it listens. A person's action then returns as soon as its webhooks are delivered."""

    async def nothing() -> None:
        pass

    assert server.stderr
    await server.stderr.readuntil(b"listening on")
    github.connect(f"http://127.0.0.1:{port}/hook", nothing)
