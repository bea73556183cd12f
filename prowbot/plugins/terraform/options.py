"""The `terraform` section of prowbot.yaml."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

from prowbot.config import Config, Layered, Options
from prowbot.formats.durations import Duration
from prowbot.runners.local.options import AbsolutePath

NAME = "terraform"


def _program(text: str) -> str:
    if text not in ("tofu", "terraform") and not re.fullmatch(r"(/(?!\.\.?(/|$))[^/\0]+)+", text):
        raise ValueError("must be `tofu`, `terraform` or an absolute path")
    return text


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("a variable's name has only letters, digits and `_`")
    return name


def _positive(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be longer than 0")
    return duration


Variable = Annotated[str, AfterValidator(_variable)]


class TerraformOptions(Options):
    program: Annotated[str, AfterValidator(_program)] = "tofu"
    """`tofu` or `terraform`, on the runner's `PATH`; or the absolute path of either."""
    variables: dict[Variable, str] = {}
    """The environment of a run. It inherits nothing from prowbot."""
    secret_variables: dict[Variable, AbsolutePath] = {}
    """More variables, each with the file that holds its value. They are masked, and no job can ask for them."""
    state_dir: AbsolutePath | None = None
    """A folder that runs may write to, and no job can see. It keeps the state of projects that have no backend."""
    plan_branches: tuple[str, ...] | None = None
    """The base branches whose pull requests are planned, by exact name. By default, all."""
    apply_branches: tuple[str, ...] | None = None
    """The base branches whose pull requests may be applied, by exact name. By default, only the default branch."""
    plan_timeout: Annotated[Duration, AfterValidator(_positive)] = timedelta(minutes=30)
    """How long a plan may run."""
    apply_timeout: Duration = timedelta(0)
    """How long an apply may run; `0` is no limit. It is then asked to stop, and its outcome is unknown."""


OPTIONS = Layered(NAME, TerraformOptions)


def is_on_somewhere(config: Config) -> bool:
    return any(NAME in config.plugins_for(scope) for scope in config.scopes)
