from prowbot.github import EntryKind
from prowbot.simulator import Symlink


async def test_a_branchs_tip(simulator, repo, reader):
    repo.create_branch("release/1.0#é")

    assert await reader.contents.tip("release/1.0#é") == repo.tip()
    assert await reader.contents.tip("release") is None
    assert len(simulator.calls) == 2


async def test_an_empty_repository_has_no_tip(simulator, reader):
    simulator.fail(409, message="Git Repository is empty.")

    assert await reader.contents.tip("main") is None


async def test_from_a_commit_to_a_files_bytes(simulator, repo, reader, alice):
    content = bytes(range(256))
    commit = await alice.commit(repo, {"api/data": content, "api/link": Symlink("data")})

    tree = await reader.contents.tree(await reader.contents.tree_of(commit), recursive=True)
    entries = {entry.path: entry for entry in tree.entries}

    assert [entries[path].kind for path in ("api", "api/data", "api/link")] == [
        EntryKind.DIRECTORY,
        EntryKind.FILE,
        EntryKind.OTHER,
    ]
    assert (entries["api/data"].size, tree.truncated) == (256, False)
    assert await reader.contents.blob(entries["api/data"].sha) == content
    assert len(simulator.calls) == 3


async def test_a_tree_that_is_cut_short_says_so_and_can_be_read_by_level(simulator, repo, reader, alice):
    sha = await reader.contents.tree_of(await alice.commit(repo, {"api/data": "x"}))
    simulator.tree_limit = 2

    assert (await reader.contents.tree(sha, recursive=True)).truncated
    top = await reader.contents.tree(sha, recursive=False)
    assert {entry.path for entry in top.entries} == {"README.md", "old.txt", "api"}


async def test_what_a_hash_names_stays_out_of_the_etag_cache(simulator, repo, reader):
    for _ in range(2):
        tree = await reader.contents.tree(await reader.contents.tree_of(repo.tip()), recursive=False)
        await reader.contents.blob(tree.entries[0].sha)

    assert [call.status for call in simulator.calls] == [200] * 6
