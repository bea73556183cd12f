"""Converts dataclasses to and from JSON, with a tag that says which class to restore."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from prowbot.model.errors import Unreadable

T = TypeVar("T")


class Stored:
    """A dataclass that is stored as JSON, under the tag that it declares: `class MergePull(Task, tag="tide.merge")`.

    The class can be renamed freely. Changing its tag or a field's name needs a migration, and a new field needs a
    default. A base class that is never stored itself has no tag.
    """

    __slots__ = ()
    classes: ClassVar[dict[str, type["Stored"]]] = {}  # by tag
    stored_tag: ClassVar[str] = ""

    def __init_subclass__(cls, tag: str = "") -> None:
        # `dataclass(slots=True)` creates each class a second time, from the first one's attributes and without `tag`.
        cls.stored_tag = tag or vars(cls).get("stored_tag", "")
        if not cls.stored_tag:
            return
        taken = Stored.classes.get(cls.stored_tag, cls)
        if (taken.__module__, taken.__name__) != (cls.__module__, cls.__name__):
            raise TypeError(f"the tag {cls.stored_tag} already belongs to {taken.__module__}.{taken.__name__}")
        Stored.classes[cls.stored_tag] = cls


class UnknownTag(Unreadable, LookupError):
    """Stored data has a tag that no class has, as after a plugin was uninstalled."""


@dataclass(frozen=True, slots=True)
class Unknown(Stored):
    """Stored data with an unknown tag. It is written back unchanged."""

    data: dict[str, Any]


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _tag(value: Stored) -> dict[str, Any]:
    if isinstance(value, Unknown):
        return value.data
    shape: Any = type(value)
    if not value.stored_tag:
        raise TypeError(f'{shape.__name__} cannot be stored: add tag="PLUGIN.NAME" to its class statement')
    return {"type": value.stored_tag, **_adapter(shape).dump_python(value, mode="json")}


def _untag(data: dict[str, Any]) -> Any:
    shape: Any = Stored.classes.get(data["type"])
    if shape is None:
        raise UnknownTag(f"no installed plugin knows `{data['type']}`")
    return _adapter(shape).validate_python(data)


def _untag_or_keep(data: dict[str, Any]) -> Any:
    try:
        return _untag(data)
    except UnknownTag:
        return Unknown(data)


Tagged = Annotated[T, PlainValidator(_untag), PlainSerializer(_tag)]
"""Marks a field that may hold any `Stored` subclass."""

TaggedOrUnknown = Annotated[Stored, PlainValidator(_untag_or_keep), PlainSerializer(_tag)]
"""Like `Tagged`, for a field whose owner must stay readable when a plugin is uninstalled."""


def to_json(value: object, shape: Any = Tagged[Stored]) -> str:
    """Return a value as JSON. `shape` is its type, and may be left out for a `Stored` value."""
    return _adapter(shape).dump_json(value).decode()


def decode_or_none(text: str) -> Stored | None:
    """Return a stored value, or None if it is malformed or has a tag that this version does not know."""
    try:
        value: Stored = from_json(text)
    except (ValueError, LookupError, TypeError):
        return None
    return value


def from_json(text: str, shape: Any = Tagged[Stored]) -> Any:
    """Return the value that `to_json` stored with the same `shape`."""
    return _adapter(shape).validate_json(text)
