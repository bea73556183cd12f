import pytest
from aiohttp.test_utils import RawTestServer

from prowbot.github import GitHub, Token
from prowbot.model.clock import ManualClock
from tests.github.scripted import PREFIX, Scripted


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def start_server():
    running = []

    async def start():
        script = Scripted()
        running.append(server := RawTestServer(script.handle))
        await server.start_server()
        script.url = str(server.make_url(PREFIX))
        return script

    yield start
    for server in running:
        await server.close()


@pytest.fixture
async def server(start_server):
    return await start_server()


@pytest.fixture
def connect(clock):
    opened = []

    def connect(url, credentials):
        opened.append(GitHub(url, credentials, clock))
        return opened[-1]

    yield connect
    for client in opened:
        client.close()


@pytest.fixture
def client(connect, server):
    return connect(server.url, Token("secret-token"))
