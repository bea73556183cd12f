import pytest

from prowbot.plugins.jobs.runs.record import Run
from tests.git.repository import Repository
from tests.plugins.jobs.runs.jobs import job


@pytest.mark.parametrize(
    ("is_private", "allowed", "state"), [(False, [], "success"), (True, [], "error"), (True, ["acme/lib"], "success")]
)
async def test_a_submodule_must_be_public_or_allowed(github, bot, define, repo, tmp_path, is_private, allowed, state):
    library = github.create_repo("acme/lib", files={"lib.txt": "x"})
    library.record.private = is_private
    work = Repository(tmp_path / "work")
    (work.path / "lib").mkdir()
    work.git("update-index", "--add", "--cacheinfo", f"160000,{library.tip()},lib")
    work.commit({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../lib.git\n'})
    work.git("push", str(repo.path), "HEAD:refs/tags/vendored")
    widget = {"org": "acme", "repo": "widget", "base_ref": "vendored"}
    nightly = job("nightly", "test -s lib/lib.txt", interval="24h", extra_refs=[widget])
    await define({"submodules": {"acme": allowed}}, periodics=[nightly])

    await bot.wait(minutes=1)

    assert [run.state for run in await bot.rows(Run)] == [state]
