"""The base class of option models, and functions that inspect their type annotations."""

from collections.abc import Collection, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict


class Options(BaseModel):
    """The pydantic base class of options. A field, or its alias, is a key, and the docstring under it describes it."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, loc_by_alias=False)

    # Prow's keys that have no field, separated by spaces. `other_keys` are ignored; `lacking_keys` get a warning.
    other_keys: ClassVar[str] = ""
    lacking_keys: ClassVar[str] = ""


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def alternatives(annotation: Any) -> list[Any]:
    """Return the plain types that a value may have, with unions and `Annotated` unwrapped."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return alternatives(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [plain for member in get_args(annotation) for plain in alternatives(member)]
    return [annotation]


def model_in(annotation: Any) -> type[BaseModel] | None:
    return next((plain for plain in alternatives(annotation) if _is_a(plain, BaseModel)), None)


def value_type(annotation: Any) -> Any:
    mappings = (plain for plain in alternatives(annotation) if _is_a(plain, Mapping))
    return next((get_args(plain)[1] for plain in mappings if get_args(plain)), Any)


def item_type(annotation: Any) -> Any:
    lists = (plain for plain in alternatives(annotation) if _is_a(plain, Collection) and not _is_a(plain, Mapping))
    return next((get_args(plain)[0] for plain in lists if get_args(plain)), Any)


def empty_value(annotation: Any) -> Any:
    """Return the value of a section that the file leaves out."""
    plain = alternatives(annotation)
    if NoneType in plain:
        return None
    if _is_a(plain[0], Mapping):
        return {}
    return plain[0]()


@cache
def keys_of(model: type[BaseModel]) -> Mapping[str, str]:
    """Map each key that a file may use for a field of `model` to that field's name."""
    keys = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        aliases = alias.choices if isinstance(alias, AliasChoices) else [alias]
        keys.update({key: name for key in (name, *aliases) if isinstance(key, str)})
    return keys


def _is_a(annotation: Any, kind: type) -> bool:
    origin = get_origin(annotation) or annotation
    return isinstance(origin, type) and issubclass(origin, kind)
