"""Regular expressions as Prow reads them: RE2, unanchored, and linear in time whatever the pattern."""

from typing import TYPE_CHECKING, Any

import re2

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler
    from pydantic_core import CoreSchema

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True

_CAPTURING = re2.Options()
_CAPTURING.log_errors = False


def _encode(text: str) -> bytes:
    # File names and JSON strings can hold lone surrogates, which strict UTF-8 refuses.
    return text.encode(errors="replace")


class Pattern:
    """An RE2 regular expression, safe on any text, and the type of such an option. A bad one raises ValueError."""

    __slots__ = ("_compiled", "_source")

    def __init__(self, source: str) -> None:
        self._source = source
        try:
            self._compiled = re2.compile(_encode(source), _OPTIONS)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")
            raise ValueError(f"invalid regular expression: {reason}") from None

    @property
    def source(self) -> str:
        return self._source

    @property
    def size(self) -> int:
        """The number of RE2 instructions, a measure of what the pattern costs."""
        return int(self._compiled.programsize)

    def search(self, text: str) -> bool:
        """Say whether the pattern matches anywhere in the text."""
        return self._compiled.search(_encode(text)) is not None

    def groups(self, text: str) -> tuple[str, ...] | None:
        """Return the groups of the first match, or None if there is no match. A group that took no part is ""."""
        match = re2.compile(_encode(self._source), _CAPTURING).search(_encode(text))  # re2 caches what it compiles
        return tuple((group or b"").decode(errors="replace") for group in match.groups()) if match else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and other.source == self.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __str__(self) -> str:
        return self.source

    def __repr__(self) -> str:
        return f"Pattern({self.source!r})"

    def __reduce__(self) -> tuple[type["Pattern"], tuple[str]]:
        return Pattern, (self.source,)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        return schema_of_source(cls)


def schema_of_source(kind: Any) -> "CoreSchema":
    """Return the pydantic schema of a class that is built from a string, which it keeps as `source`."""
    from pydantic_core import core_schema

    return core_schema.no_info_before_validator_function(
        lambda value: value.source if isinstance(value, kind) else value,
        core_schema.no_info_after_validator_function(kind, core_schema.str_schema()),
        serialization=core_schema.to_string_ser_schema(when_used="always"),
    )
