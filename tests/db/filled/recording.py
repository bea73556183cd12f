"""Reads what record.py wrote."""

import base64
import json
import lzma
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

FOLDER = Path(__file__).parent
RECORDED = sorted(path.name.partition(".")[0] for path in FOLDER.glob("*.json.xz"))


def rebuild(revision, path):
    """Writes the SQLite file as that release left it, and returns the time at which it did."""
    text = lzma.decompress((FOLDER / f"{revision}.json.xz").read_bytes())
    recording = json.loads(
        text, object_hook=lambda each: base64.b64decode(each["base64"]) if "base64" in each else each
    )
    with closing(sqlite3.connect(path)) as database, database:
        for statement in recording["schema"]:
            if "sqlite_sequence" not in statement:
                database.execute(statement)
        for table, rows in recording["tables"].items():
            if table != "sqlite_sequence":
                database.executemany(f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in rows[0])})", rows)
        database.execute("DELETE FROM sqlite_sequence")
        database.executemany("INSERT INTO sqlite_sequence VALUES (:name, :seq)", recording["tables"]["sqlite_sequence"])
    return datetime.fromisoformat(recording["now"])
