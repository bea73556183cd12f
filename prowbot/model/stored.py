"""JSON for data that waits in the database and has to come back as the right class."""

from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

T = TypeVar("T")


class Stored:
    """A dataclass that is stored under its class name. Renaming one, or its fields, needs a migration."""

    __slots__ = ()
    classes: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls) -> None:
        taken = Stored.classes.get(cls.__name__)
        if taken and taken.__module__ != cls.__module__:
            raise TypeError(f"{taken.__module__} already stores a class named {cls.__name__}")
        Stored.classes[cls.__name__] = cls


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _tag(value: Stored) -> dict[str, Any]:
    shape: Any = type(value)
    return {"type": shape.__name__, **_adapter(shape).dump_python(value, mode="json")}


def _untag(data: dict[str, Any]) -> Any:
    shape: Any = Stored.classes[data["type"]]
    return _adapter(shape).validate_python(data)


Tagged = Annotated[T, PlainValidator(_untag), PlainSerializer(_tag)]
"""Marks a field that may hold any `Stored` subclass."""


def to_json(value: object, shape: Any = Tagged[Stored]) -> str:
    return _adapter(shape).dump_json(value).decode()


def from_json(text: str, shape: Any = Tagged[Stored]) -> Any:
    return _adapter(shape).validate_json(text)
