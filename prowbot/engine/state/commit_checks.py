"""Stores what webhooks have reported about each commit's statuses, check runs and workflow runs."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, select

from prowbot.db.prepared import Prepared
from prowbot.db.statements import upsert
from prowbot.db.tables import CheckRow
from prowbot.model.checks import Check
from prowbot.model.stored import from_json, to_json

_checks = CheckRow.__table__.c
_LOAD = Prepared(
    select(*_checks["heard_at", "data"]).where(_checks.repo == bindparam("repo"), _checks.sha == bindparam("sha"))
)


def save_check(connection: Connection, repo: str, sha: str, check: Check, now: datetime) -> None:
    """Store a report, unless a newer report of the same check is stored."""
    row = {"repo": repo, "sha": sha, "key": check.key, "serial": check.serial, "heard_at": now}
    upsert(connection, CheckRow, [row | {"data": to_json(check, Check)}], unless_later="serial")


def load_checks(connection: Connection, repo: str, sha: str) -> list[tuple[datetime, Check]]:
    """Return a commit's reports, each with the time at which its webhook was handled."""
    return [(at, from_json(data, Check)) for at, data in _LOAD.rows(connection, {"repo": repo, "sha": sha})]
