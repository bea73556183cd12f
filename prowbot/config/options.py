"""The base class of every model of options."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """A field, or its alias, is a key in a file. The docstring under it is its description."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        validate_by_name=True,
        loc_by_alias=False,
    )
