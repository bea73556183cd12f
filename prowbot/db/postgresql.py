"""Connections to PostgreSQL that do not hang when the machine at either end vanishes."""

from typing import Any

from sqlalchemy import Engine, event, exc, make_url

SILENCE_SECONDS = 10  # less than a lease, so that a vanished replica's locks end before its work is taken over

_PATIENCE = {
    "connect_timeout": 5,
    "keepalives_idle": SILENCE_SECONDS // 2,
    "keepalives_interval": 1,
    "keepalives_count": SILENCE_SECONDS // 2,
    "tcp_user_timeout": SILENCE_SECONDS * 1000,
}
_CONFLICTS = ("40001", "40P01")  # a serialisation failure, a deadlock


def connect_args(url: str) -> dict[str, int]:
    """The URL's own parameters win."""
    return {name: value for name, value in _PATIENCE.items() if name not in make_url(url).query}


def is_conflict(error: BaseException | None) -> bool:
    """Whether the transaction was undone to let another through, and can simply run again."""
    return isinstance(error, exc.DBAPIError) and getattr(error.orig, "sqlstate", None) in _CONFLICTS


def end_abandoned_transactions(engine: Engine) -> None:
    """From now on, the server undoes a transaction of ours that falls silent, and so frees its lanes."""

    def configure(driver: Any, _: object) -> None:
        driver.execute(f"SET idle_in_transaction_session_timeout = {int(SILENCE_SECONDS * 1000)}")
        driver.commit()

    if engine.dialect.name == "postgresql":
        event.listen(engine, "connect", configure)
        engine.dispose()
