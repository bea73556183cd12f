import json

from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from prowbot.owners import Coverage, Layout, Status, compute_coverage, suggest
from tests.owners.trees import BROKEN, tree

DIRECTORIES = ["", "a/", "a/b/", "a/b/c/", "d/", "e/"]
COVERAGE = TypeAdapter(Coverage)

logins = st.sampled_from(["alice", "bob", "carol", "dan", "erin"])
groups = st.lists(logins, max_size=3)
lists = st.fixed_dictionaries({"approvers": groups, "emeritus_approvers": groups})
filters = st.fixed_dictionaries({"filters": st.dictionaries(st.sampled_from([".*", "go$", "^b/"]), lists)})
options = st.dictionaries(st.sampled_from(["no_parent_owners", "auto_approve_unowned_subfolders"]), st.booleans())
contents = st.builds(
    lambda body, options, dice: BROKEN if dice == 9 else json.dumps(body | {"options": options}),
    lists | filters,
    options,
    st.integers(0, 9),
)
trees = st.dictionaries(st.sampled_from([f"{directory}OWNERS" for directory in DIRECTORIES]), contents, min_size=2)
changes = st.lists(
    st.sampled_from([directory + name for directory in DIRECTORIES for name in ("x.go", "y.txt", "OWNERS")]), min_size=1
)
quorums = st.dictionaries(st.sampled_from(["x.go", "y.txt", "OWNERS"]), st.integers(2, 3)).map(
    lambda counts: lambda path: counts.get(path.rpartition("/")[2], 1)
)


@given(trees, changes, groups, logins, quorums)
def test_one_more_approver_never_unapproves(files, paths, approvers, another, quorum):
    before = compute_coverage(tree(files), paths, approvers, quorum=quorum)
    after = compute_coverage(tree(files), paths, [*approvers, another], quorum=quorum)

    assert set(after.unapproved_files) <= set(before.unapproved_files)
    assert after.approved or not before.approved


@given(trees, changes, groups, quorums, st.data())
def test_file_order_does_not_matter(files, paths, approvers, quorum, data):
    shuffled = data.draw(st.permutations(paths))

    assert compute_coverage(tree(files), paths, approvers, quorum=quorum) == compute_coverage(
        tree(files), shuffled, approvers, quorum=quorum
    )


@given(trees, changes, groups, quorums)
def test_a_quorum_is_met_only_by_so_many_of_the_files_own_approvers(files, paths, approvers, quorum):
    owners = tree(files)

    for path in set(paths) - set(compute_coverage(owners, paths, approvers, quorum=quorum).unapproved_files):
        assert quorum(path) == 1 or len(owners.approvers(path).everyone & set(approvers)) >= quorum(path)


@given(trees, changes, groups, logins, groups, st.integers(), quorums)
def test_the_suggested_approvers_suffice(files, paths, approvers, author, assignees, seed, quorum):
    coverage = compute_coverage(tree(files), paths, approvers, quorum=quorum)
    suggested = suggest(coverage, author=author, assignees=assignees, seed=seed).everyone

    after = compute_coverage(tree(files), paths, [*approvers, *suggested], quorum=quorum)

    assert not [area for area in after.areas if len(area.approvers) >= area.required and not area.satisfied]
    assert not set(suggested) & set(approvers)
    if author in suggested:
        waiting = [area for area in coverage.areas if area.status is Status.NEEDS_APPROVER]
        assert any(author in area.approvers and len(area.approvers) <= area.required for area in waiting)


@given(trees, changes, groups)
def test_the_sources_for_a_change_are_all_that_its_verdict_needs(files, paths, approvers):
    needed = {path: files[path] for path in Layout().sources_for(paths) & files.keys()}

    assert compute_coverage(tree(needed), paths, approvers) == compute_coverage(tree(files), paths, approvers)


@given(trees, changes, groups)
def test_a_verdict_survives_json(files, paths, approvers):
    coverage = compute_coverage(tree(files), paths, approvers)

    assert COVERAGE.validate_json(COVERAGE.dump_json(coverage)) == coverage
