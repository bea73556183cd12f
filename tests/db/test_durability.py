from contextlib import closing

import pytest

from prowbot.db.database import open_database

FULL = 2


@pytest.fixture
def quick_sqlite():
    """Without the harness's shortcut."""


def test_a_commit_to_sqlite_waits_for_the_disk(tmp_path):
    with closing(open_database(f"sqlite:///{tmp_path}/prowbot.db")) as database, database.transaction() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == FULL
