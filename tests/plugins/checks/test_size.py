import pytest

from prowbot.plugins.checks.generated_files import GeneratedFiles
from prowbot.plugins.checks.size import SizeOptions

pytestmark = pytest.mark.config("size hold")


def lines(count):
    return "line\n" * count


async def test_the_label_follows_the_changed_lines(repo, erin):
    pull = await erin.open_pull(repo, {"a.txt": lines(9)})
    assert pull.labels == {"size/XS"}

    await erin.push(pull, {"README.md": None})

    assert pull.labels == {"size/S"}


@pytest.mark.config(
    files={
        ".gitattributes": "\ufeff*.pb.go linguist-generated=true\r\n",
        ".generated_files": "nonsense\npaths-from-repo docs/.made\npaths-from-repo no/such/list\n",
        "docs/.made": "docs/cli.md\n",
    }
)
async def test_what_the_base_calls_generated_does_not_count(repo, erin):
    pull = await erin.open_pull(repo, {"api/a.pb.go": lines(50), "docs/cli.md": lines(50)})
    assert pull.labels == {"size/XS"}

    await erin.push(pull, {".gitattributes": "* linguist-generated=true\n", "mine.go": lines(30)})

    assert pull.labels == {"size/M"}


async def test_a_hold_reads_nothing_even_after_the_base_has_moved(github, repo, pull, alice):
    await alice.commit(repo, {".gitattributes": "*.md linguist-generated\n"})
    github.calls.clear()

    await alice.comment(pull, "/hold")

    assert [call for call in github.calls if not call.is_write] == []


@pytest.mark.parametrize(
    ("changed", "size"),
    [(0, "XS"), (9, "XS"), (10, "S"), (30, "M"), (199, "M"), (200, "L"), (500, "XL"), (1000, "XXL")],
)
def test_bounds_are_inclusive_and_zero_is_the_default(changed, size):
    assert SizeOptions(s=0, l=200, xxl=0).size_of(changed) == size


@pytest.mark.parametrize(
    ("text", "path", "generated"),
    [
        ("*.go linguist-generated=true", "a/b.go", True),
        ("  *.go\t-diff linguist-generated", "b.go", True),
        ("*.go linguist-vendored", "b.go", False),
        ("#*.go linguist-generated", "#b.go", False),
        ("/b.go linguist-generated", "a/b.go", False),
        ("vendor/** linguist-generated", "vendor/a/b.go", True),
        ("vendor/** linguist-generated", "a/vendor/b.go", False),
        ("**/made/** linguist-generated", "a/made/b.go", True),
        ("vendor/* linguist-generated", "vendor/a/b.go", False),
        ("vendor linguist-generated", "vendor/b.go", False),
        ("vendor/ linguist-generated", "vendor/b.go", False),
        ('"a b.go" linguist-generated', "a b.go", True),
        ("*.go linguist-generated\nb.go -linguist-generated", "b.go", False),
        ("b.go linguist-generated=false\n*.go linguist-generated", "b.go", True),
        ("!b.go linguist-generated", "b.go", False),
        ("[z-a] linguist-generated\n*.go linguist-generated", "b.go", True),
        ("*a" * 30 + "b linguist-generated", "a" * 200, False),
    ],
)
def test_gitattributes_follow_gits_rules(text, path, generated):
    assert GeneratedFiles.parse(text, "").includes(path) is generated


@pytest.mark.parametrize(
    ("text", "generated"),
    [
        ("path api/zz_types.go", True),
        ("path zz_types.go", False),
        ("path-prefix api/", True),
        ("prefix api/", True),
        ("file-name zz_types.go", True),
        ("file-prefix zz_", True),
        ("file-prefix api", False),
        ("# file-prefix zz_", False),
        ("file-prefix\nwhat is this\nfile-prefix\tzz_", True),
    ],
)
def test_the_kinds_of_line_in_generated_files(text, generated):
    assert GeneratedFiles.parse("", text).includes("api/zz_types.go") is generated
