from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markupsafe import escape

from prowbot.dashboard.filters import prose, span, web_link
from prowbot.model.markdown import code


@given(st.text('`<>&" ab', min_size=1, max_size=20).filter(str.strip))
def test_quoted_text_comes_out_as_itself(text):
    assert prose(f"a {code(text)} b") == f"a <code>{escape(' '.join(text.split()))}</code> b"


def test_markup_and_an_unpaired_tick_stay_text():
    assert prose("<b> it`s ``x``") == "&lt;b&gt; it`s <code>x</code>"


@pytest.mark.parametrize(
    ("seconds", "words"), [(0, "0 s"), (61, "1 min 1 s"), (12_000, "3 h 20 min"), (86_400, "1 d"), (1_100_000, "12 d")]
)
def test_a_span_has_at_most_two_units(seconds, words):
    assert span(timedelta(seconds=seconds)) == words


def test_only_web_addresses_become_links():
    assert [web_link(each) for each in ("https://a.test/", "javascript:alert(1)", None)] == [
        "https://a.test/",
        "#",
        "#",
    ]
