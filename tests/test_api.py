"""`prowbot.api` is a promise to other packages: it may grow, but nothing in it may change or go."""

from pathlib import Path

from prowbot import api
from prowbot.api_surface import public_names, signatures

PINNED = Path(__file__).with_name("api_surface.txt").read_text(encoding="utf-8").splitlines()
EXPORTS = [public for group in public_names().values() for public in group]


def test_no_public_name_or_signature_has_changed():
    assert sorted(set(PINNED) - set(signatures())) == [], "plugins rely on these; only optional parameters may be added"


def test_every_public_name_is_pinned():
    assert sorted(set(signatures()) - set(PINNED)) == [], "run `python -m prowbot.api_surface > tests/api_surface.txt`"


def test_the_module_has_exactly_the_listed_names():
    assert sorted(public.name for public in EXPORTS) == sorted(name for name in vars(api) if not name.startswith("_"))


def test_every_export_and_method_has_a_description():
    methods = [member for public in EXPORTS for member in public.members if member.signature]

    assert [each.name for each in (*EXPORTS, *methods) if not each.about] == []
