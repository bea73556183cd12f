import pytest
from aiohttp.test_utils import TestServer

from prowbot.git import Mirrors
from prowbot.model.clock import ManualClock
from tests.git.host import Host
from tests.git.repository import Repository, lines


@pytest.fixture(scope="session")
def pristine_origin(tmp_path_factory):
    repository = Repository(tmp_path_factory.mktemp("pristine") / "origin")
    repository.commit({"a.txt": lines(), "b.txt": "b\n"}, "Start")
    repository.git("branch", "release")
    repository.commit({"unreleased.txt": "new\n"}, "Add what the release must not get")
    repository.switch("topic", "main")
    return repository


@pytest.fixture
def origin(pristine_origin, tmp_path):
    """`release` and `topic` have left `main`, which has moved on since the release. `topic` is checked out."""
    return Repository(tmp_path / "origin", like=pristine_origin)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "mirrors"


@pytest.fixture
def time():
    return ManualClock()


@pytest.fixture
def mirrors(root, time):
    return Mirrors(root, time)


@pytest.fixture
async def mirror(mirrors, origin):
    async with mirrors.open("acme/widgets", origin.remote) as mirror:
        yield mirror


@pytest.fixture
async def host(origin):
    host = Host(origin)
    async with TestServer(host.app, host="127.0.0.1") as server:
        host.url = str(server.make_url("/origin/.git"))
        yield host
