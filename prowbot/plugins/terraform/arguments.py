"""Parses the arguments of `/terraform plan`, `apply` and `waive`. Only the flags listed here reach Terraform."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from prowbot.model.markdown import code, code_listing
from prowbot.plugins.terraform.layout import ROOT, resolve_in_repo

DEFAULT_WORKSPACE = "default"
WORKSPACE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,89}")
MAX_CHARACTERS = 2000

_SELECTORS = {"-d": "dir", "--dir": "dir", "-w": "workspace", "--workspace": "workspace"}
_SELECTORS |= {"-p": "project", "--project": "project"}
_FLAGS = {
    "-target": (r"[A-Za-z_].*", "-target=ADDRESS"),
    "-var": (r"[A-Za-z_][\w-]*=.*", "-var NAME=VALUE"),
    "-destroy": ("true|false", "-destroy"),
    "-refresh": ("true|false", "-refresh=false"),
}
_SWITCHES = ("-destroy", "-refresh")


class BadArguments(Exception):
    """A command cannot be carried out as typed. The message completes "nothing was done, because …"."""


@dataclass(frozen=True, slots=True)
class CommandArgs:
    """The projects that a command selects with `-d`, `-w` or `-p`, and the flags for Terraform after `--`."""

    dir: str | None = None
    workspace: str | None = None
    project: str | None = None
    flags: tuple[str, ...] = ()  # each is one word of the form `-name=value`

    @property
    def is_for_all(self) -> bool:
        return not (self.dir or self.workspace or self.project)

    def includes(self, folder: str, workspace: str, name: str) -> bool:
        return self.dir in (None, folder) and self.workspace in (None, workspace) and self.project in (None, name)


def parse_args(text: str) -> CommandArgs:
    if len(text) > MAX_CHARACTERS or not text.isprintable():
        raise BadArguments(f"a command takes at most {MAX_CHARACTERS:,} characters, all of them printable")
    try:
        words = iter(shlex.split(text))
    except ValueError:
        raise BadArguments("a quotation mark is not closed, or the line ends in a backslash") from None

    chosen: dict[str, str] = {}
    for word in words:
        if word == "--":
            break
        option, has_value, value = word.partition("=")
        if option not in _SELECTORS:
            raise BadArguments(f"{code(word)} is none of `-d DIR`, `-w WORKSPACE` and `-p PROJECT`")
        if _SELECTORS[option] in chosen:
            raise BadArguments(f"`{option}` is given twice")
        value = value if has_value else next(words, "")
        if not value or value.startswith("-"):
            raise BadArguments(f"`{option}` needs a value")
        chosen[_SELECTORS[option]] = value
    return _validate(chosen, tuple(_parse_flags(words)))


def _validate(chosen: dict[str, str], flags: tuple[str, ...]) -> CommandArgs:
    if "project" in chosen and len(chosen) > 1:
        raise BadArguments("`-p` names a directory and a workspace already, so it goes without `-d` and `-w`")
    if (workspace := chosen.get("workspace")) and not WORKSPACE.fullmatch(workspace):
        raise BadArguments(f"{code(workspace)} cannot be the name of a workspace")
    folder = resolve_in_repo(ROOT, chosen["dir"]) if "dir" in chosen else None
    if "dir" in chosen and not folder:
        raise BadArguments(f"{code(chosen['dir'])} is not a directory inside this repository")
    return CommandArgs(folder, workspace, chosen.get("project"), flags)


def _parse_flags(words: Iterator[str]) -> Iterator[str]:
    for word in words:
        name, has_value, value = (word[1:] if word.startswith("--") else word).partition("=")
        if name not in _FLAGS:
            raise BadArguments(f"only {code_listing(_FLAGS)} may follow `--`, and {code(word)} is none of them")
        if not has_value:
            value = "true" if name in _SWITCHES else next(words, "")
        shape, example = _FLAGS[name]
        if not re.fullmatch(shape, value):
            raise BadArguments(f"`{name}` is written as `{example}`")
        yield f"{name}={value}"
