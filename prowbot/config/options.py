"""The base class of every model of options."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """The pydantic base class of options. A field, or its alias, is a key, and the docstring under it describes it."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, loc_by_alias=False)

    # Keys that Prow has and that get no field, with spaces between: those that we do not need, and those that we lack.
    other_keys: ClassVar[str] = ""
    lacking_keys: ClassVar[str] = ""
