from hypothesis import given
from hypothesis import strategies as st

from prowbot.owners import Area, Coverage, Status
from prowbot.plugins.review.approve.pages import tree_of

paths = st.lists(st.sampled_from(["a", "a.b", "a-b", "c"]), max_size=15).map(lambda parts: "/".join([*parts, "f"]))


def files_in(branches):
    for branch in branches:
        yield from files_in(branch.children)
        if branch.area:
            yield from ((branch.path + name, branch.satisfied) for name in branch.sample or [""])


@given(st.dictionaries(paths, st.booleans(), max_size=15))
def test_every_file_stands_once_in_the_tree_with_its_own_verdict(approved):
    areas = tuple(
        Area(status=status, files=tuple(path for path in approved if approved[path] is wanted))
        for wanted, status in ((True, Status.APPROVED), (False, Status.NEEDS_APPROVER))
    )

    assert sorted(files_in(tree_of(Coverage(areas)))) == sorted(approved.items())
