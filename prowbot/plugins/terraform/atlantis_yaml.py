"""Reads atlantis.yaml, version 3, and names what it asks for that we lack."""

from dataclasses import dataclass
from typing import TypeVar

from prowbot.formats.patterns import Pattern
from prowbot.formats.yaml import Unquoted, YamlError, YamlList, YamlMap, load_yaml
from prowbot.model.markdown import code, code_listing
from prowbot.plugins.terraform.arguments import DEFAULT_WORKSPACE, WORKSPACE
from prowbot.plugins.terraform.globs import Glob
from prowbot.plugins.terraform.layout import ROOT, inside

T = TypeVar("T")

FILE = "atlantis.yaml"
MAX_BYTES = 1 << 20
MAX_GLOBS = 20_000

_TOP_KEYS = {"version", "projects"}
_PROJECT_KEYS = {"name", "dir", "workspace", "branch", "autoplan", "apply_requirements"}
_AUTOPLAN_KEYS = {"enabled", "when_modified"}
_KINDS: dict[type, str] = {str: "text", YamlList: "a list", YamlMap: "a mapping"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Declared:
    dir: str
    workspace: str = DEFAULT_WORKSPACE
    name: str = ""
    branch: Pattern | None = None
    autoplan: bool = True
    when_modified: tuple[Glob, ...] | None = None
    obstacle: str = ""  # why it would be wrong to plan it like any other


@dataclass(frozen=True, slots=True)
class AtlantisYaml:
    projects: tuple[Declared, ...] = ()  # with none, projects are found from the changed files
    lacking: tuple[str, ...] = ()
    obstacle: str = ""  # for the projects that are found


def read_atlantis_yaml(data: bytes) -> AtlantisYaml:
    """Raises YamlError."""
    top = load_yaml(data, max_aliased=100_000)
    if not isinstance(top, YamlMap) or top.get("version") != "3":
        raise YamlError("it must say `version: 3`", top.line_of("version") if isinstance(top, YamlMap) else 1)
    reader = _Reader(top)
    entries = _take(top, "projects", YamlList) or YamlList()
    projects: dict[str | int, Declared] = {}
    for index, entry in enumerate(entries):
        if not isinstance(entry, YamlMap):
            raise YamlError("a project must be a mapping with a `dir`", entries.line_of(index))
        project = reader.project(entry)
        if project.name in projects:
            raise YamlError("another project has this `name`", entry.line_of("name"))
        projects[project.name or index] = project
    return AtlantisYaml(tuple(projects.values()), tuple(sorted(reader.lacking)), reader.workflow_obstacle("default"))


class _Reader:
    def __init__(self, top: YamlMap) -> None:
        self.lacking: set[str] = set()
        self._globs = 0
        self._workflows = _take(top, "workflows", YamlMap) or YamlMap()
        self._note(top, _TOP_KEYS, "")

    def project(self, entry: YamlMap) -> Declared:
        autoplan = _take(entry, "autoplan", YamlMap) or YamlMap()
        self._note(entry, _PROJECT_KEYS, "projects.")
        self._note(autoplan, _AUTOPLAN_KEYS, "projects.autoplan.")

        written = _take(entry, "dir", str)
        if not (folder := written and inside(ROOT, written.lstrip("/"))) or not folder.isprintable():
            raise YamlError("a project needs a `dir` inside the repository", entry.line_of("dir"))
        if any(wildcard in folder for wildcard in "*?"):
            raise YamlError("`dir` must name one directory, without wildcards", entry.line_of("dir"))
        workspace = _take(entry, "workspace", str) or DEFAULT_WORKSPACE
        if not WORKSPACE.fullmatch(workspace):
            raise YamlError("`workspace` takes up to 90 letters, digits, `_`, `.` and `-`", entry.line_of("workspace"))
        if not (name := _take(entry, "name", str) or "").isprintable():
            raise YamlError("`name` must be one line of text", entry.line_of("name"))
        return Declared(
            dir=folder,
            workspace=workspace,
            name=name,
            branch=_branch(entry),
            autoplan=_is_enabled(autoplan),
            when_modified=self._when_modified(autoplan, folder),
            obstacle=self.workflow_obstacle(_take(entry, "workflow", str) or "default") or _unmet_requirements(entry),
        )

    def workflow_obstacle(self, name: str) -> str:
        is_custom = name != "default" or name in self._workflows
        return f"It needs the custom workflow {code(name, 60)}, and prowbot has no workflows." if is_custom else ""

    def _when_modified(self, autoplan: YamlMap, folder: str) -> tuple[Glob, ...] | None:
        if autoplan.get("when_modified") is None:
            return None
        texts, line = _texts(autoplan, "when_modified"), autoplan.line_of("when_modified")
        self._globs += len(texts)
        if self._globs > MAX_GLOBS:
            raise YamlError(f"the file has more than {MAX_GLOBS:,} patterns", line)
        try:
            return tuple(Glob.of(folder, text) for text in texts)
        except ValueError as error:
            raise YamlError(f"a pattern of `when_modified` is wrong: {error}", line) from None

    def _note(self, entries: YamlMap, known: set[str], prefix: str) -> None:
        for key, line in entries.duplicates:
            raise YamlError(f"the key {key!r} is repeated", line)
        self.lacking |= {prefix + key for key in entries.keys() - known}


def _unmet_requirements(entry: YamlMap) -> str:
    for key, honoured in (("plan_requirements", set[str]()), ("apply_requirements", {"approved"})):
        if unmet := sorted(set(_texts(entry, key)) - honoured):
            return (
                f"Its `{key}` has {code_listing((each[:30] for each in unmet), limit=3)}, which prowbot cannot check."
            )
    return ""


def _branch(entry: YamlMap) -> Pattern | None:
    if (text := _take(entry, "branch", str)) is None:
        return None
    try:
        if len(text) < 2 or text[0] != "/" or text[-1] != "/":
            raise ValueError("write a regular expression between slashes, such as /main/")
        return Pattern(text[1:-1])
    except ValueError as error:
        raise YamlError(f"`branch` is wrong: {error}", entry.line_of("branch")) from None


def _is_enabled(autoplan: YamlMap) -> bool:
    value = autoplan.get("enabled")
    if value is not None and not (isinstance(value, Unquoted) and isinstance(value.meaning, bool)):
        raise YamlError("`enabled` must be true or false, without quotes", autoplan.line_of("enabled"))
    return value is None or bool(value.meaning)


def _texts(entries: YamlMap, key: str) -> list[str]:
    items = _take(entries, key, YamlList) or YamlList()
    if not all(isinstance(item, str) for item in items):
        raise YamlError(f"`{key}` must be a list of texts", entries.line_of(key))
    return [str(item) for item in items]


def _take(entries: YamlMap, key: str, kind: type[T]) -> T | None:
    value = entries.get(key)
    if value is None or isinstance(value, kind):
        return value
    raise YamlError(f"`{key}` must be {_KINDS[kind]}", entries.line_of(key))
