"""Loads a config folder into one unchanging Config, or says everything that is wrong with it."""

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from prowbot.config.enablement import Enablement, read_enablement, read_external
from prowbot.config.jobs import Jobs
from prowbot.config.jobs.central import JOB_KEYS, read_jobs
from prowbot.config.jobs.files import read_job_files
from prowbot.config.jobs.reading import HOME_FOR_ANCHORS
from prowbot.config.labels import FILE as LABELS_FILE
from prowbot.config.labels import LabelBook, read_labels, shipped_labels
from prowbot.config.prow_names import PROW_PLUGIN_KEYS
from prowbot.config.reader import Node, Reader, did_you_mean
from prowbot.config.scopes import EVERYWHERE, scopes_of
from prowbot.config.sections import Layered, Section
from prowbot.formats.problems import Problem
from prowbot.formats.yaml import YamlError, load_yaml
from prowbot.model.labels import Label

T = TypeVar("T")

_FILES = ("plugins.yaml", "config.yaml", "prowbot.yaml")
_OWN_KEYS = {"plugins.yaml": {"plugins", "external_plugins"}, "config.yaml": JOB_KEYS}  # read without a section


class ConfigError(Exception):
    def __init__(self, problems: Sequence[Problem], warnings: Sequence[Problem] = ()) -> None:
        super().__init__("\n".join(str(problem) for problem in problems))
        self.problems = tuple(problems)
        self.warnings = tuple(warnings)


@dataclass(frozen=True, eq=False)
class Config:
    version: str  # a digest of the files' content
    warnings: tuple[Problem, ...]
    jobs: Jobs = field(repr=False)
    labels: LabelBook | None = field(repr=False)  # None where the folder has no labels.yaml
    _enablement: Enablement = field(repr=False)
    _values: Mapping[Section[Any], Mapping[str, Any]] = field(repr=False)

    @cached_property
    def scopes(self) -> frozenset[str]:
        """The orgs and repositories that have plugins, in lower case."""
        implied = (scope for scope, plugins in self._enablement.implied.items() if any(plugins.values()))
        return frozenset(self._enablement.by_scope | self._enablement.external).union(implied)

    @cached_property
    def _orgs_of_repos(self) -> frozenset[str]:
        return frozenset(scope.partition("/")[0] for scope in self.scopes if "/" in scope)

    def serves(self, name: str) -> bool:
        """Whether a repository, or any part of an organisation, has plugins."""
        return name.lower() in self._orgs_of_repos or bool(self.plugins_for(name))

    def plugins_for(self, repo: str) -> frozenset[str]:
        return self._enablement.plugins_for(repo)

    def label_look(self, repo: str, name: str) -> Label | None:
        """A label's colour and description, by the folder's labels.yaml or else by the one that we ship."""
        for book in (self.labels, shipped_labels()):
            if book and (entry := book.entries_for(repo).get(name.lower())):
                return replace(entry.applied_to(None), name=name)
        return None

    def options(self, section: Section[T], repo: str) -> T:
        """The value in force for `repo`. The section must be one of those given to `load_config`."""
        by_scope: Mapping[str, T] = self._values[section]
        return next(by_scope[scope] for scope in reversed(scopes_of(repo)) if scope in by_scope)


def load_config(
    directory: Path,
    sections: Iterable[Section[Any]],
    plugins: Collection[str],
    built_in: Mapping[str, str] | None = None,
) -> Config:
    """`built_in` gives, for the name of an external plugin of Prow, the one of ours that its entry switches on."""
    if not directory.is_dir():
        raise ConfigError([Problem(str(directory), None, "there is no such config folder")])

    declared = _by_file(sections)
    values: dict[Section[Any], dict[str, Any]] = {}
    enablement = Enablement()
    digest = hashlib.sha256()
    readers = [Reader(file, strict=file == "prowbot.yaml") for file in _FILES]
    top_levels = {}
    for reader in readers:
        content = _content(directory / reader.file, reader)
        digest.update(hashlib.sha256(content).digest())
        nodes = top_levels[reader.file] = _top_level(content, reader, declared[reader.file])

        if reader.file == "plugins.yaml" and "plugins" in nodes:
            enablement = read_enablement(nodes["plugins"], reader, plugins)
        if reader.file == "plugins.yaml" and "external_plugins" in nodes:
            read_external(nodes["external_plugins"], reader, built_in or {}, enablement)
        for key, section in declared[reader.file].items():
            written = section.read(nodes[key], reader) if key in nodes else {}
            values[section] = {EVERYWHERE: section.default(), **written}

    job_files, unreadable = read_job_files(directory)
    for name, content in job_files.items():
        digest.update(hashlib.sha256(os.fsencode(name) + b"\0" + content).digest())
    jobs, job_readers = read_jobs(top_levels["config.yaml"], readers[_FILES.index("config.yaml")], job_files)
    label_reader = Reader(LABELS_FILE, strict=False)
    labels = read_labels(_content(directory / LABELS_FILE, label_reader), label_reader)
    readers += [*job_readers, label_reader]

    errors = [problem for reader in readers for problem in _in_order(reader.errors)] + unreadable
    warnings = [problem for reader in readers for problem in _in_order(reader.warnings)]
    if errors:
        raise ConfigError(errors, warnings)
    _switch_on(values, enablement)
    return Config(digest.hexdigest()[:16], tuple(warnings), jobs, labels, enablement, values)


def _switch_on(values: Mapping[Section[Any], Mapping[str, Any]], enablement: Enablement) -> None:
    for section, by_scope in values.items():
        for scope, plugin, on in section.implied(by_scope[EVERYWHERE]):
            enablement.implied.setdefault(scope, {})[plugin] = on
        if isinstance(section, Layered) and section.switches_on:
            for scope in by_scope.keys() - {EVERYWHERE}:
                enabled = enablement.by_scope.get(scope, frozenset())
                enablement.by_scope[scope] = enabled.union(section.switches_on(by_scope[scope]))


def _by_file(sections: Iterable[Section[Any]]) -> dict[str, dict[str, Section[Any]]]:
    declared: dict[str, dict[str, Section[Any]]] = {file: {} for file in _FILES}
    for section in sections:
        if declared[section.file].setdefault(section.key.lower(), section) != section:
            raise ValueError(f"two different sections claim the key {section.key!r} of {section.file}")
    return declared


def _content(path: Path, reader: Reader) -> bytes:
    try:
        if path.exists() or path.is_symlink():  # a broken link must not pass for a file that was left out
            return path.read_bytes()
    except OSError as error:
        reader.errors.append(Problem(path.name, None, f"cannot be read: {error.strerror}"))
        return b""

    misnamed = path.with_suffix(".yml")
    if misnamed.exists():
        reader.warnings.append(Problem(misnamed.name, None, f"this file is not read; rename it to {path.name}"))
    return b""


def _top_level(content: bytes, reader: Reader, declared: Collection[str]) -> dict[str, Node]:
    """What stands under each key that we read, by that key in lower case."""
    try:
        document = Node(load_yaml(content), line=1)
    except YamlError as error:
        reader.errors.append(Problem(reader.file, error.line, error.message))
        return {}

    known = {*declared, *_OWN_KEYS.get(reader.file, ())}
    nodes: dict[str, Node] = {}
    for written, node in reader.entries(document).items():
        key = written.lower()
        if key in nodes:
            reader.repeated(node)
        if key in known:
            nodes[key] = node
        elif key != HOME_FOR_ANCHORS:
            _report_unread(key, node, reader, known)
    return {key: node for key, node in nodes.items() if node.value is not None}


def _report_unread(key: str, node: Node, reader: Reader, known: set[str]) -> None:
    if reader.file == "prowbot.yaml":
        reader.unknown_key(node, key, known)
    elif reader.file == "config.yaml":
        reader.warn(node, f"not supported{did_you_mean(key, known)}")
    elif key in PROW_PLUGIN_KEYS:
        reader.warn(node, "not supported")
    else:
        reader.unknown_key(node, key, known | PROW_PLUGIN_KEYS)


def _in_order(problems: list[Problem]) -> list[Problem]:
    """By line, and each once: an anchor's fault is met again at every alias."""
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0)
