import pytest

from tests.owners.trees import BROKEN, STOP, tree

OWNERS = tree(
    {
        "OWNERS_ALIASES": "aliases: {team: [alice, bob]}",
        "OWNERS": "approvers: [root]\nreviewers: [rita]\nlabels: [team]",
        "a/OWNERS": "approvers: [Team]",
        "a/guide.md": "---\napprovers: [writer]\n---\n",
        "closed/OWNERS": "approvers: [carol]" + STOP,
        "f/OWNERS": r"filters: {'^x\.': {approvers: [xena]}, '\.go$': {approvers: [gopher]}}" + STOP,
        "vendor/x/y/OWNERS": "approvers: [stranger]" + STOP,
    }
)


@pytest.mark.parametrize(
    ("path", "layers", "source"),
    [
        ("main.go", [{"root"}], "OWNERS"),
        ("a/b/c.go", [{"alice", "bob"}, {"root"}], "a/OWNERS"),
        ("a/guide.md", [{"writer"}, {"alice", "bob"}, {"root"}], "a/guide.md"),
        ("ab/c.go", [{"root"}], "OWNERS"),
        ("closed/c.go", [{"carol"}], "closed/OWNERS"),
        ("f/x.go", [{"xena", "gopher"}], "f/OWNERS"),
        ("f/sub/x.go", [{"gopher"}], "f/OWNERS"),
        ("f/notes.txt", [{"root"}], "OWNERS"),
        ("vendor/x/y/z.go", [{"root"}], "OWNERS"),
    ],
)
def test_approvers_come_in_layers(path, layers, source):
    people = OWNERS.approvers(path)

    assert (list(people.layers), people.nearest, people.source) == (layers, layers[0], source)
    assert people.everyone == set().union(*layers)


def test_no_parent_owners_stops_only_what_was_found():
    assert OWNERS.reviewers("closed/c.go").everyone == {"rita"}
    assert OWNERS.labels("closed/c.go") == {"team"}


def test_only_collaborators_approve_or_review():
    lists = "{approvers: [alice, gone], reviewers: [gone], required_reviewers: [org/team]}"
    owners = tree({"OWNERS": lists, "a/OWNERS": "approvers: [gone]"}, collaborators=frozenset({"Alice"}))

    assert (owners.approvers("a/x").everyone, owners.approvers("a/x").source) == ({"alice"}, "OWNERS")
    assert owners.reviewers("a/x").everyone == set()
    assert owners.of("a/x").required_reviewers == {"org/team"}


def test_no_parent_owners_holds_when_its_approvers_have_all_left():
    owners = tree({"OWNERS": "approvers: [root]", "a/OWNERS": "approvers: [gone]" + STOP}, frozenset({"root"}))

    assert (owners.approvers("a/x").everyone, owners.approvers("a/x").source) == (set(), None)


def test_emeritus_neither_grants_nor_revokes_and_the_nearest_mention_counts():
    owners = tree(
        {
            "OWNERS": "approvers: [root]\nemeritus_approvers: [alice, bob]",
            "a/OWNERS": "filters: {x: {reviewers: [alice], emeritus_reviewers: [root]}}",
        }
    )

    assert owners.of("a/x").emeritus == {"bob", "root"}
    assert owners.of("a/y").emeritus == {"alice", "bob"}
    assert owners.approvers("a/x").everyone == {"root"}


def test_while_the_aliases_are_broken_no_name_is_taken_for_a_login():
    owners = tree({"OWNERS_ALIASES": BROKEN, "OWNERS": "{approvers: [team], reviewers: [team], labels: [kept]}"})

    assert owners.approvers("x").everyone == owners.reviewers("x").everyone == set()
    assert owners.labels("x") == {"kept"}
