import copy

import pytest
from pydantic import TypeAdapter, ValidationError

from prowbot.formats.patterns import Pattern


@pytest.mark.parametrize(
    ("source", "text", "found"),
    [
        (r"\.go", "a/b.go.txt", True),
        (r"go$", "go\n", False),
        (r"a|(?m)^b$", "x\nb\n", True),
        (r"^\pL\z", "é", True),
        (r"^a.b$", "a\udc80b", True),
        (r"(a+)+$", "a" * 100 + "!", False),
    ],
)
def test_search_follows_re2(source, text, found):
    assert Pattern(source).search(text) is found


def test_an_invalid_pattern_gives_the_reason_and_logs_nothing(capfd):
    with pytest.raises(ValueError, match=r"missing \)"):
        Pattern("(a")

    assert capfd.readouterr().err == ""


def test_patterns_are_values():
    assert {Pattern("a"), copy.deepcopy(Pattern("a")), Pattern("b")} == {Pattern("a"), Pattern("b")}


def test_as_a_pydantic_field_it_is_a_string():
    adapter = TypeAdapter(list[Pattern])

    assert adapter.validate_python(["a", Pattern("b")]) == [Pattern("a"), Pattern("b")]
    assert adapter.dump_json([Pattern("a")]) == b'["a"]'
    assert adapter.json_schema()["items"] == {"type": "string"}
    with pytest.raises(ValidationError, match="invalid regular expression"):
        adapter.validate_python(["("])


def test_groups_are_those_of_the_first_match():
    pattern = Pattern(r"sig-(\pL+)(-bugs)?")

    assert (pattern.groups("sig-é sig-node-bugs"), pattern.groups("wg-node")) == (("é", ""), None)
