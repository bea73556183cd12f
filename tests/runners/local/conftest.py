import pytest

from tests.git.repository import Repository
from tests.runners.local.bench import Bench, need_bubblewrap


@pytest.fixture(params=["bubblewrap", "none"])
def bench(request, tmp_path):
    if request.param == "bubblewrap":
        need_bubblewrap()
    return Bench(tmp_path, request.param)


@pytest.fixture
def sandboxed(tmp_path):
    need_bubblewrap()
    return Bench(tmp_path, "bubblewrap")


@pytest.fixture
def bare(tmp_path):
    return Bench(tmp_path, "none")


@pytest.fixture
def widgets(tmp_path):
    repository = Repository(tmp_path / "widgets")
    repository.commit({"a.txt": "a\n"}, "Start")
    return repository
