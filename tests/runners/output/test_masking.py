import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prowbot.runners.output.masking import Masker, Secrets


def hiding(*values):
    secrets = Secrets()
    for value in values:
        secrets.add(value)
    return secrets


@pytest.mark.parametrize(
    ("values", "text", "expected"),
    [
        ([b" hunter2\n"], "is hunter2.", "is ***."),
        ([b"{\r\n  first-line\r\n  second-line\r\n}"], "{second-line, first-line}", "{***, ***}"),
        ([b"ab\ncd\nef"], "ab\ncd\nef ab", "*** ab"),
        ([b"hunter2\n"], "aHVudGVyMgo= aHVudGVyMg==", "*** ***"),
        ([b"hunter2"], base64.b64encode(b"user:hunter2").decode(), "dXNlcjp***"),
        ([b"abcdefg", b"efghijk"], "<abcdefghijk>", "<***>"),
        ([b"", b"\n", b"1", b"true"], "1 true dHJ1ZQ==\n", "1 true dHJ1ZQ==\n"),
    ],
)
def test_what_is_masked(values, text, expected):
    assert hiding(*values).masked(text) == expected


def words(**sizes):
    return st.text("ab", **sizes).map(str.encode)


@given(st.lists(words(min_size=5, max_size=7), max_size=4), st.lists(words(max_size=9)))
def test_where_chunks_end_makes_no_difference(values, chunks):
    secrets = hiding(*values)
    masker = Masker(secrets)

    masked = b"".join(masker.feed(chunk) for chunk in chunks) + masker.feed(b"", last=True)

    assert masked.decode() == secrets.masked(b"".join(chunks).decode())
    assert not any(value in masked for value in values)
