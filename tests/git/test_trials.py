import pytest

from prowbot.git import Mirrors, TrialMerge
from tests.git.repository import lines


async def test_a_trial_gives_what_git_merge_gives_and_the_same_commit_each_time(mirror, origin, tmp_path, time):
    head = origin.commit({"a.txt": lines(l3="topic")})
    origin.switch("main")
    base = origin.commit({"a.txt": lines(l20="main")})

    merge = await mirror.merge(base, head)

    assert await mirror.merge(base, head) == TrialMerge(merge.commit, ())
    async with Mirrors(tmp_path / "elsewhere", time).open("acme/widgets", origin.remote) as other:
        assert await other.merge(base, head) == merge
    await mirror.push(merge.commit, "trial", None)
    assert origin.git("log", "-1", "--format=%P %ct", "trial") == f"{base} {head} {origin.time + 1}"
    assert origin.tree("trial") == origin.tree(origin.merge("merge")[0])


async def test_a_trial_is_made_again_in_a_mirror_that_lacks_it(mirrors, origin):
    head = origin.commit({"b.txt": "topic\n"})

    for repo in ("acme/widgets", "acme/fork"):
        async with mirrors.open(repo, origin.remote) as mirror:
            merge = await mirror.merge(origin.tip("main"), head)
            assert await mirror.tree_of(merge.commit) == origin.tree(head)


async def test_a_trial_names_the_files_in_conflict(mirror, origin):
    head = origin.commit({"b.txt": "topic\n"})
    origin.switch("main")

    assert await mirror.merge(origin.commit({"b.txt": "main\n"}), head) == TrialMerge(None, ("b.txt",))


async def test_a_head_that_the_base_contains_adds_nothing(mirror, origin):
    assert await mirror.merge(origin.tip("main"), origin.tip("release")) == TrialMerge(origin.tip("main"))


async def test_unrelated_histories_do_not_merge(mirror, origin):
    origin.git("checkout", "-q", "--orphan", "stranger")

    assert await mirror.merge(origin.tip("main"), origin.commit({})) == TrialMerge(None)


@pytest.mark.parametrize("name", ["v1^", "--all", "main", "1" * 40])
async def test_only_a_tag_is_found_as_one(mirror, origin, name):
    origin.git("tag", "v1")
    await mirror.fetch_tags()

    assert await mirror.tagged("v1") == origin.tip()
    assert await mirror.tagged(name) is None
