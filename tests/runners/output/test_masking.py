import base64
import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prowbot.runners.output.masking import MIN_SECRET_BYTES, Masker, SecretForms


def hiding(*values):
    secrets = SecretForms()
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


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("to/k+e=n", "to%2Fk%2Be%3Dn"),
        ("to/k+e=n", "to%2fk%2be%3dn"),
        ("to/k+e=n", "to/k%2Be%3Dn"),
        ("to/k+e=n", "to%252Fk%252Be%253Dn"),
        ("open sesame!", "open+sesame%21"),
        ("open sesame!", "open%20sesame!"),
        ("a*b~c@d", "a*b%7Ec%40d"),
        ("hunter2", "aHVudGVyMg%3D%3D"),
        ("??????>>>", "Pz8_Pz8_Pj4-"),
        ('pa"ss\\word', r"pa\"ss\\word"),
        ('pa"ssword', r"pa\\\"ssword"),
        ("to/k+e=n", r"to\/k+e=n"),
        ("to/k+e=n", r"to/k\u002Be=n"),
        ("<pass&word>", r"\u003cpass\u0026word\u003e"),
        ("pässword", r"p\u00e4ssword"),
        ("pässword", r"p\u00E4ssword"),
        ("ab\ncd\nef", r"ab\ncd\nef"),
    ],
)
def test_a_secret_is_masked_as_urls_and_json_write_it(value, written):
    masked = hiding(value.encode()).masked(f"[{written}]")

    assert masked == "[***]"


@pytest.mark.parametrize("width", [64, 76])
@pytest.mark.parametrize("length", [20, 150])
def test_a_secret_is_masked_wherever_base64_wraps_its_lines(width, length):
    value = bytes(range(40, 40 + length))
    secrets = hiding(value)

    for offset in range(60):
        wrapped = "\n".join(textwrap.wrap(base64.b64encode(bytes(offset) + value + bytes(9)).decode(), width))
        left = secrets.masked(wrapped).replace("\n", "").strip("A=")
        assert re.fullmatch(r".?\*\*\*.?", left)


def words(**sizes):
    return st.text("ab\n", **sizes).map(str.encode)


@given(st.lists(words(min_size=5, max_size=7), max_size=4), st.lists(words(max_size=9)))
def test_where_chunks_end_makes_no_difference(values, chunks):
    secrets = hiding(*values)
    masker = Masker(secrets)

    masked = b"".join(masker.feed(chunk) for chunk in chunks) + masker.feed(b"", last=True)

    assert masked.decode() == secrets.masked(b"".join(chunks).decode())
    assert not any(value in masked for value in values if len(value.strip()) >= MIN_SECRET_BYTES)
