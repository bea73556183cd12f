"""The argument and the result of each of the doctor's checks."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from prowbot.config import Config
from prowbot.config.settings import Settings
from prowbot.github import GitHub


@dataclass(frozen=True, slots=True)
class CheckContext:
    settings: Settings
    config: Config | None  # None if it has errors
    github: GitHub


@dataclass(frozen=True, slots=True)
class Finding:
    state: Literal["ok", "skip", "warn", "FAIL"]
    text: str
    remedy: str = ""


Findings = AsyncIterator[Finding]
