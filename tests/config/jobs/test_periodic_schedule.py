from datetime import UTC, datetime, timedelta

import pytest

from prowbot.config import ConfigError
from prowbot.config.jobs import LastRun

NOW = datetime(2030, 3, 4, 12, 0, tzinfo=UTC)  # a Monday
RETRY = "interval: 10h\nretry: {attempts: 2, interval: 10m}"


def ran(started, ended, failures=0):
    """In minutes before now."""
    return LastRun(NOW - timedelta(minutes=started), ended and NOW - timedelta(minutes=ended), failures)


@pytest.mark.parametrize(
    ("keys", "last", "due"),
    [
        ("interval: 1h", None, True),
        ("interval: 1h", ran(60, 1), True),
        ("interval: 1h", ran(59, 1), False),
        ("interval: 1h", ran(600, None), False),
        ("minimum_interval: 1h", ran(600, 59), False),
        ("minimum_interval: 1h", ran(600, 60), True),
        ("cron: 0 12 * * *", None, True),
        ("cron: 56 11 ? * MON", ran(60, 50), True),
        ("cron: 56 11 * * *", ran(4, 1), False),
        ("cron: 54 11 * * *", None, False),
        ("cron: 1 0 12 * * *", None, False),
        ("cron: 30 59 11 * * *", None, True),
        ("cron: '@hourly'", ran(60, None), False),
        ("cron: '@hourly'", ran(60, 50), True),
        ("cron: '@every 2h'", ran(60, 50), False),
        ("cron: 0 12 31 2 *", None, False),
        (RETRY, ran(10, 1, failures=0), False),
        (RETRY, ran(9, 1, failures=1), False),
        (RETRY, ran(10, 1, failures=2), True),
        (RETRY, ran(10, 1, failures=3), False),
        (RETRY, ran(10, 1, failures=4), True),
    ],
)
def test_when_a_periodic_is_due(one_job, keys, last, due):
    assert one_job(keys, "periodics").is_due(NOW, last, timedelta(minutes=5)) is due


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "exactly one"),
        ("interval: 1h\ncron: '@daily'", "exactly one"),
        ("cron: daily", "five fields"),
        ("cron: 61 * * * *", "bad minute"),
        ("cron: 0 0 32 * *", "bad day-of-month"),
    ],
)
def test_a_bad_schedule_is_an_error(one_job, keys, message):
    with pytest.raises(ConfigError, match=message):
        one_job(keys, "periodics")
