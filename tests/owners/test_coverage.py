import pytest

from prowbot.owners import Area, Basis, Status, compute_coverage
from tests.owners.trees import AUTO, BROKEN, STOP, tree

ROOT = {"OWNERS": "approvers: [root]"}
WRITER = frozenset({"writer"})


def statuses(coverage):
    return {path: area.status for area in coverage.areas for path in area.files}


def test_every_file_is_judged_by_itself():
    owners = tree(ROOT | {"a/OWNERS": r"filters: {'\.go$': {approvers: [gopher]}}"})

    coverage = compute_coverage(owners, ["a/y.go", "a/b/notes.txt", "a/b/x.go"], ["Gopher", "stranger"])

    assert not coverage.approved
    assert coverage.unapproved_files == ("a/b/notes.txt",)
    assert coverage.areas == (
        Area(
            status=Status.NEEDS_APPROVER,
            source="OWNERS",
            files=("a/b/notes.txt",),
            approvers=("root",),
            nearest=("root",),
        ),
        Area(
            status=Status.APPROVED,
            source="a/OWNERS",
            files=("a/b/x.go", "a/y.go"),
            approvers=("gopher", "root"),
            nearest=("gopher",),
            approved_by=("gopher",),
        ),
    )


def test_no_files_is_not_approved():
    assert not compute_coverage(tree(ROOT), [], ["root"]).approved


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("new/x", Status.EXEMPT),
        ("jobs/new/x", Status.EXEMPT),
        ("OWNERS", Status.NEEDS_APPROVER),
        ("jobs/x", Status.NEEDS_APPROVER),
        ("owned/sub/x", Status.NEEDS_APPROVER),
        ("left/x", Status.NEEDS_APPROVER),
        ("broken/x", Status.BLOCKED),
        ("broken/OWNERS", Status.NEEDS_APPROVER),
    ],
)
def test_only_unowned_subfolders_are_exempt(path, status):
    files = {
        "OWNERS": "approvers: [root]" + AUTO,
        "jobs/OWNERS": "approvers: [root]" + AUTO,
        "owned/OWNERS": "approvers: [root]",
        "left/OWNERS": "approvers: [gone]",
        "broken/OWNERS": BROKEN,
    }

    coverage = compute_coverage(tree(files, frozenset({"root"})), [path], [])

    assert statuses(coverage) == {path: status}
    assert coverage.approved is (status is Status.EXEMPT)


def test_write_access_approves_only_where_there_is_no_owners_file_and_only_when_allowed():
    owners = tree({"a/OWNERS": "reviewers: [rita]", "guide.md": "---\ntitle: Guide\n---\n"})
    paths = ["guide.md", "a/x"]

    assert statuses(compute_coverage(owners, paths, WRITER, WRITER)) == {
        "guide.md": Status.APPROVED,
        "a/x": Status.UNOWNED,
    }
    assert set(statuses(compute_coverage(owners, paths, WRITER, writers=WRITER)).values()) == {Status.UNOWNED}
    assert not compute_coverage(owners, ["x"], ["stranger"], WRITER).approved
    assert [area.basis for area in compute_coverage(owners, ["x"], []).areas] == [Basis.NO_OWNERS_FILE]


def test_a_broken_file_blocks_every_walk_that_reaches_it():
    owners = tree(
        ROOT | {"a/OWNERS": BROKEN, "a/open/OWNERS": "approvers: [root]", "a/shut/OWNERS": "approvers: [root]" + STOP}
    )

    coverage = compute_coverage(
        owners, ["x", "a/x", "a/open/x", "a/shut/x"], ["root", "writer"], WRITER, writers=WRITER
    )

    assert coverage.unapproved_files == ("a/open/x", "a/x")
    [blocked] = [area for area in coverage.areas if area.status is Status.BLOCKED]
    assert str(blocked.problem).startswith("a/OWNERS:2: a tab")


def test_the_parents_approve_the_change_that_mends_a_file():
    owners = tree(ROOT | {"a/OWNERS": "approvers: [alice]\nreviewers: oops"})
    paths = ["a/OWNERS", "a/x"]

    assert compute_coverage(owners, paths, ["root"]).approved
    assert not compute_coverage(owners, paths, ["alice", "writer"], writers=WRITER).approved
    assert not compute_coverage(owners, paths, ["root"], still_broken=frozenset({"a/OWNERS"})).approved


@pytest.mark.parametrize("broken", ["OWNERS", "OWNERS_ALIASES"])
def test_writers_approve_a_repair_at_the_root_and_nothing_with_it(broken):
    owners = tree({"OWNERS": "approvers: [team]", broken: BROKEN})

    assert compute_coverage(owners, [broken], WRITER, writers=WRITER).approved
    assert [area.basis for area in compute_coverage(owners, [broken], []).areas] == [Basis.REPAIR]
    assert not compute_coverage(owners, [broken], ["team"], writers=WRITER).approved
    assert not compute_coverage(owners, [broken], WRITER, writers=WRITER, still_broken=frozenset({broken})).approved
    assert statuses(compute_coverage(owners, [broken, "x"], ["writer", "team"], WRITER, writers=WRITER)) == {
        broken: Status.APPROVED,
        "x": Status.BLOCKED,
    }


def test_several_broken_files_can_be_mended_together():
    files = dict.fromkeys(["OWNERS", "OWNERS_ALIASES", "a/OWNERS"], BROKEN)

    assert compute_coverage(tree(files), files, WRITER, writers=WRITER).approved
