"""The base class and the column types that all tables share."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, ClassVar

from sqlalchemy import BigInteger, DateTime, Dialect, Enum, Integer, MetaData, Table, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, MappedAsDataclass, mapped_column


class UtcDateTime(TypeDecorator[datetime]):
    """Stores times as UTC without a zone in both databases, because SQLite drops time zones."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC).replace(tzinfo=None) if value else None

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


# SQLite numbers rows by itself only in a column that is declared INTEGER, which has 64 bits there.
SERIAL = BigInteger().with_variant(Integer, "sqlite")

Serial = Annotated[int, mapped_column(SERIAL, primary_key=True)]
"""A primary key that the database numbers: `id: Mapped[Serial] = mapped_column(default=None)`."""


class Base(MappedAsDataclass, DeclarativeBase, kw_only=True):
    __table__: ClassVar[Table]

    metadata = MetaData(naming_convention={"pk": "pk_%(table_name)s"})
    type_annotation_map = {
        str: Text,
        int: BigInteger,
        datetime: UtcDateTime,
        StrEnum: Enum(StrEnum, native_enum=False, length=40, values_callable=lambda kind: [str(x) for x in kind]),
    }
