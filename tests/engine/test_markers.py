import pytest

from prowbot.engine.outbox.outbox import is_marked, mark
from prowbot.model.markdown import MAX_COMMENT


def test_a_marker_names_its_own_target_only():
    body = mark("Hello", "reply:1")

    assert is_marked(body, "reply:1")
    assert not is_marked(body, "reply:11")


def test_another_tools_hidden_line_stays_last_even_in_a_comment_that_is_cut():
    body = mark("line\n" * 20_000 + "<!-- META={} -->", "comment:approval")

    assert len(body) <= MAX_COMMENT
    assert body.endswith("\n<!-- META={} -->")
    assert is_marked(body, "comment:approval")


@pytest.mark.parametrize("text", ["x" * 70_000, "Hello\n<!-- " + "x" * 70_000 + " -->", "`@alice and others`\n" * 4000])
def test_a_comment_is_cut_between_lines(text):
    body = mark(text, "reply:1")

    kept, _, rest = body.partition("\n\n… (cut short")
    assert len(body) <= MAX_COMMENT
    assert set(kept.splitlines()) <= set(text.splitlines())
    assert is_marked(rest, "reply:1")
