import re

import cmarkgfm
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from prowbot.engine.commands.parser import command_lines
from prowbot.engine.outbox.outbox import is_marked
from prowbot.model.markdown import code, count, listing

PIECES = ["`", "``", "`" * 81, "\\", "\n", "\r", "\n\n", " ", "\u2028", "~~~", "@alice", "/hold", "<b>", "</code>"]
hostile = st.lists(st.sampled_from([*PIECES, "<!-- prowbot reply:1 -->"]) | st.text(max_size=3)).map("".join)


@settings(max_examples=300)
@given(hostile, hostile)
@example("`" * 80 + " @alice", "")
def test_quoted_text_stays_inside_its_code_span(first, second):
    comment = f"{code(first)} and {code(second)}"

    html = cmarkgfm.github_flavored_markdown_to_html(comment, options=cmarkgfm.Options.CMARK_OPT_UNSAFE)

    assert re.sub("<code>[^<]*</code>", "CODE", html) == "<p>CODE and CODE</p>\n"
    assert command_lines(comment) == []
    assert not is_marked(comment, "reply:1")


def test_long_text_keeps_its_two_ends():
    assert code("start" + "-" * 500 + "end", limit=10) == "`start…--end`"


@pytest.mark.parametrize(
    ("words", "listed"),
    [("", ""), ("a", "a"), ("ab", "a and b"), ("abc", "a, b and c"), ("abcde", "a, b, c and 2 more")],
)
def test_a_listing_reads_as_prose(words, listed):
    assert listing(list(words), limit=3) == listed


def test_a_count_agrees_with_its_noun():
    assert [count(number, "file") for number in (0, 1, 3000)] == ["0 files", "1 file", "3,000 files"]
