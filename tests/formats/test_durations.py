from datetime import timedelta

import pytest

from prowbot.formats.durations import parse_duration, show_duration


@pytest.mark.parametrize(
    ("text", "seconds", "shown"),
    [("0", 0, "0s"), ("90s", 90, "90s"), (" 1h30m ", 5400, "90m"), ("1.5d", 129_600, "36h"), ("500ms", 0.5, "0.5s")],
)
def test_a_duration_is_read_and_shown(text, seconds, shown):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert show_duration(timedelta(seconds=seconds)) == shown


@pytest.mark.parametrize("value", ["", 10, "10", "m", "-1m", "1h 30m", "1w", "1.2.3s", None])
def test_anything_else_is_refused_with_examples(value):
    with pytest.raises(ValueError, match="such as 30s"):
        parse_duration(value)


def test_a_duration_that_would_overflow_a_date_is_refused():
    with pytest.raises(ValueError, match="at most 100 years"):
        parse_duration("999999999999d")
