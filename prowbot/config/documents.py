"""The three main files of a config folder, each with its supplements merged in and split by top-level key."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prowbot.config.annotations import keys_of, model_in
from prowbot.config.folder import SUPPLEMENTS, content_of, walk
from prowbot.config.jobs.central import JOB_KEYS
from prowbot.config.jobs.reading import HOME_FOR_ANCHORS
from prowbot.config.prow_names import LEFT_OUT_KEYS, PROW_CONFIG_KEYS, PROW_PLUGIN_KEYS, UNNEEDED_CONFIG_KEYS
from prowbot.config.reader import Node, Reader
from prowbot.config.renames import Rewrite, unchanged
from prowbot.config.sections import Section
from prowbot.config.supplements import merge
from prowbot.formats.problems import Problem
from prowbot.formats.yaml import Yaml, YamlError, load_yaml

_FILES = ("plugins.yaml", "config.yaml", "prowbot.yaml")
_OWN_KEYS = {"plugins.yaml": {"plugins", "external_plugins"}, "config.yaml": JOB_KEYS}  # read without a section
_PROW_KEYS = {"plugins.yaml": PROW_PLUGIN_KEYS, "config.yaml": PROW_CONFIG_KEYS | UNNEEDED_CONFIG_KEYS}


@dataclass(frozen=True, slots=True)
class Document:
    reader: Reader
    sections: Mapping[str, Section[Any]]
    nodes: Mapping[str, Node]  # what stands under each key that we read, by that key in lower case
    known: frozenset[str]  # the keys that we read


class Folder:
    """Keeps a digest of all that is read through it."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._digest = hashlib.sha256()

    @property
    def version(self) -> str:
        return self._digest.hexdigest()[:16]

    def count(self, name: str, content: bytes) -> None:
        self._digest.update(hashlib.sha256(os.fsencode(name) + b"\0" + content).digest())

    def read(self, name: str, reader: Reader) -> bytes:
        path = self._directory / name
        try:
            if path.exists() or path.is_symlink():  # a broken link must not pass for a file that was left out
                self.count(name, content := content_of(path))
                return content
        except OSError as error:
            reader.errors.append(Problem(name, None, f"cannot be read: {error.strerror}"))
        return b""

    def documents(self, sections: Iterable[Section[Any]], rewrite: Rewrite = unchanged) -> dict[str, Document]:
        readers = {file: Reader(file, strict=file == "prowbot.yaml") for file in _FILES}
        supplements = self._supplements(readers["plugins.yaml"])
        documents = {}
        for file, declared in _by_file(sections).items():
            reader = readers[file]
            known = {*declared, *_OWN_KEYS.get(file, ())}
            value = self._parse(file, reader)
            if names := [name for name in supplements if file in SUPPLEMENTS and name.endswith(SUPPLEMENTS[file])]:
                parsed = {name: self._parse(name, reader) for name in names}
                value = merge(value, parsed, reader, {*known, *_PROW_KEYS[file], *_inner_keys(declared)})
            value = rewrite(value, reader)
            documents[file] = Document(
                reader, declared, _top_level(Node(value, line=1), reader, known), frozenset(known)
            )
        return documents

    def _supplements(self, reader: Reader) -> list[str]:
        found: dict[Path, str] = {}  # a file that two links lead to is read once
        try:
            for path in walk(self._directory):
                name = path.relative_to(self._directory).as_posix()
                if name.endswith(tuple(SUPPLEMENTS.values())):
                    found.setdefault(Path(os.path.realpath(path)), name)
        except OSError as error:
            name = os.path.relpath(error.filename, self._directory)
            reader.errors.append(Problem(name, None, f"cannot be read: {error.strerror}"))
        return list(found.values())

    def _parse(self, name: str, reader: Reader) -> Yaml:
        def warn(line: int, message: str) -> None:
            reader.warnings.append(Problem(name, line, message))

        try:
            return load_yaml(self.read(name, reader), warn=warn)
        except YamlError as error:
            reader.errors.append(Problem(name, error.line, error.message))
            return None


def _by_file(sections: Iterable[Section[Any]]) -> dict[str, dict[str, Section[Any]]]:
    declared: dict[str, dict[str, Section[Any]]] = {file: {} for file in _FILES}
    for section in sections:
        if declared[section.file].setdefault(section.key.lower(), section) != section:
            raise ValueError(f"two different sections claim the key {section.key!r} of {section.file}")
    return declared


def _inner_keys(sections: Mapping[str, Section[Any]]) -> Iterable[str]:
    for key, section in sections.items():
        if model := model_in(section.model):
            yield from (f"{key}.{inner.lower()}" for inner in keys_of(model))


def _top_level(document: Node, reader: Reader, known: set[str]) -> dict[str, Node]:
    prows = _PROW_KEYS.get(reader.file, frozenset())
    nodes: dict[str, Node] = {}
    for written, node in reader.entries(document).items():
        key = written.lower()
        if key in nodes:
            reader.repeated(node)
        if key in known:
            nodes[key] = node
        elif key not in prows and key != HOME_FOR_ANCHORS:
            reader.unknown_key(node, key, known | prows)
        elif key in prows - UNNEEDED_CONFIG_KEYS - LEFT_OUT_KEYS:
            reader.lack(node, "not supported", f"keys in {reader.file}", key)
    return {key: node for key, node in nodes.items() if node.value is not None}
