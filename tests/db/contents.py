"""All that a database holds, in a form that compares across kinds and revisions."""

import json
from collections import Counter
from contextlib import closing

from sqlalchemy import select

from prowbot.config.settings import Settings
from prowbot.db.copying import tables_of
from prowbot.db.database import open_database


def opened(url):
    return closing(open_database(Settings.of(database_url=url).database))


def contents(url):
    with opened(url) as database, database.transaction(writing=False) as connection:
        return {
            table.name: sorted(
                (row._asdict() for row in connection.execute(select(table))),
                key=lambda row, table=table: [row[column.name] for column in table.primary_key],
            )
            for table in tables_of(connection)
        }


def values_in(stored):
    """Count the values in stored JSON, leaving out the tags and the fields' names, which a migration may change."""

    def leaves(data):
        if isinstance(data, dict):
            return leaves([value for key, value in data.items() if key != "type"])
        return [leaf for part in data for leaf in leaves(part)] if isinstance(data, list) else [data]

    return Counter(leaves(json.loads(stored)))
