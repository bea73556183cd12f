"""Reads Prow's structures, of whose keys we use only some."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from pydantic import ConfigDict

from prowbot.config.options import Options, model_in
from prowbot.config.reader import Node, Reader
from prowbot.formats.patterns import Pattern
from prowbot.formats.problems import Problem
from prowbot.formats.yaml import MAX_ALIASED_VALUES, YamlError, YamlMap, load_yaml

HOME_FOR_ANCHORS = "prow_ignored"


class Written(Options):
    model_config = ConfigDict(extra="ignore")

    other_keys: ClassVar[str] = ""  # those that Prow has and that need no field here, with spaces between


class JobReader(Reader):
    def __init__(self, file: str) -> None:
        super().__init__(file, strict=False)
        self._patterns: dict[str, Pattern] = {}

    def document(self, content: bytes, max_aliased: int = MAX_ALIASED_VALUES) -> Node:
        def warn(line: int, message: str) -> None:
            self.warnings.append(Problem(self.file, line, message))

        try:
            return Node(load_yaml(content, max_aliased, warn=warn), line=1)
        except YamlError as error:
            self.errors.append(Problem(self.file, error.line, error.message))
            return Node(None, line=1)

    def lists(self, document: Node, keys: Collection[str]) -> Node:
        """The top level of a file, with only these keys, in lower case."""
        found = YamlMap()
        for written, node in self.entries(document).items():
            key = written.lower()
            if key in found:
                self.repeated(node)
            if key in keys:
                found.put(key, node.value, node.line)
            elif key == "decorate_all_jobs":
                self.warn(node, "has no effect here; it belongs in config.yaml")
            elif key != HOME_FOR_ANCHORS:
                self.unknown_key(node, key, keys)
        return Node(found, line=1)

    def tidy(self, node: Node, annotation: Any, also: Mapping[str, Any] | None = None) -> Node:
        model = model_in(annotation) if isinstance(node.value, YamlMap) else None
        if model and issubclass(model, Written):
            also = {**dict.fromkeys(model.other_keys.split(), Any), **(also or {})}
        return super().tidy(node, annotation, also)

    def pattern(self, node: Node) -> Pattern | None:
        source = str(node.value or "")
        if source and source not in self._patterns:
            try:
                self._patterns[source] = Pattern(source)
            except ValueError as error:
                self.error(node, str(error))
        return self._patterns.get(source)

    def count(self, values: int) -> None:
        """Is told how many values a preset is about to add to a job. Only a repository's own files have a limit."""
