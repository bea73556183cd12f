"""Files that stand for Kubernetes Secrets. Whatever is read here is masked in the run's output."""

import re
from collections.abc import Callable
from pathlib import Path

from prowbot.runners.errors import CannotRun

NAME = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")  # so also not the `..data` of a mounted Secret


class Secrets:
    def __init__(self, folder: Path | None, hide: Callable[[bytes], None]) -> None:
        self._folder = folder
        self._hide = hide

    def keys(self, name: str, optional: bool) -> list[str]:
        if self._folder and NAME.fullmatch(name) and (self._folder / name).is_dir():
            files = (self._folder / name).iterdir()
            return sorted(file.name for file in files if NAME.fullmatch(file.name) and file.is_file())
        if optional:
            return []
        raise CannotRun(f"There is no secret {name!r} in the local runner's secrets_dir.")

    def value(self, name: str, key: str, optional: bool) -> bytes | None:
        if key not in self.keys(name, optional):
            if optional:
                return None
            raise CannotRun(f"The secret {name!r} has no key {key!r}.")

        assert self._folder
        value = (self._folder / name / key).read_bytes()
        # A file's last newline is part of the value, but a shell drops it.
        for form in {value, value.strip()}:
            if form.strip():
                self._hide(form)
        return value

    def values(self, name: str, optional: bool) -> dict[str, bytes]:
        return {key: self.value(name, key, optional) or b"" for key in self.keys(name, optional)}
