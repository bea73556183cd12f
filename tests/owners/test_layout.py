import pytest

from prowbot.formats.patterns import Pattern
from prowbot.owners import Layout


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("OWNERS", True),
        ("OWNERS_ALIASES", True),
        ("a/OWNERS_ALIASES", False),
        ("a/CODEOWNERS", False),
        ("vendor/x/OWNERS", True),
        ("vendor/x/y/OWNERS", False),
        ("a/_output/b/OWNERS", False),
        ("a/guide.md", False),
    ],
)
def test_which_files_are_read(path, read):
    assert Layout().holds_owners(path) is read


def test_sources_are_the_files_on_the_way_to_the_root():
    layout = Layout("KEEPERS", "TEAMS", markdown_headers=True, denylist=(Pattern("^a/skip$"),))

    sources = layout.sources_for(["a/b/guide.md", "a/skip/c/guide.md", "main.go"])

    assert sources == {"TEAMS", "KEEPERS", "a/KEEPERS", "a/b/KEEPERS", "a/b/guide.md"}
    assert all(map(layout.holds_owners, sources))
