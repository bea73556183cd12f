"""Merges `_pluginconfig.yaml` and `_prowconfig.yaml` files into their main file, by Prow's rules."""

from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import TypeAlias

from prowbot.config.jobs.reading import HOME_FOR_ANCHORS
from prowbot.config.reader import Node, Reader
from prowbot.formats.yaml import Yaml, YamlList, YamlMap


class _Leaf(Enum):
    ONCE = auto()
    APPEND = auto()
    DISTINCT_LABELS = auto()
    IGNORE = auto()


_Rule: TypeAlias = "_Leaf | Mapping[str, _Rule]"
_ANY = "*"  # every other key, as written; the named ones match in any letter case

_KEYS: _Rule = {_ANY: _Leaf.ONCE}
_POLICY: "Mapping[str, _Rule]" = {_ANY: _Leaf.ONCE, "exclude": _Leaf.APPEND, "include": _Leaf.APPEND}
_POLICIES: _Rule = {
    **_POLICY,
    "orgs": {_ANY: {**_POLICY, "repos": {_ANY: {**_POLICY, "branches": {_ANY: _POLICY}}}}},
}
_RULES: "Mapping[str, Mapping[str, _Rule]]" = {
    "plugins.yaml": {
        "plugins": _KEYS,
        "external_plugins": _KEYS,
        **dict.fromkeys(("approve", "lgtm", "triggers", "welcome"), _Leaf.APPEND),
        "bugzilla": {"default": _Leaf.ONCE, "orgs": {_ANY: {"default": _Leaf.ONCE, "repos": _KEYS}}},
        "label": {"restricted_labels": {_ANY: _Leaf.DISTINCT_LABELS}},
    },
    "config.yaml": {
        "tide": {"queries": _Leaf.APPEND, "merge_method": _KEYS, "context_options": _POLICIES},
        "slack_reporter_configs": _KEYS,
        "branch-protection": _POLICIES,
        **dict.fromkeys(("presubmits", "postsubmits", "periodics", "presets"), _Leaf.IGNORE),
    },
}


def merge(main: Yaml, supplements: Mapping[str, Yaml], reader: Reader, known: Collection[str]) -> Yaml:
    """`known` has the dotted keys that the main file may set. `reader` learns which file each line is from."""
    merged = _copy(main, 0) if main else YamlMap()
    if isinstance(merged, YamlMap):
        for file, document in supplements.items():
            offset = reader.include(file)
            _merge(merged, Node(_copy(document, offset), offset + 1), _RULES[reader.file], reader, known)
    return merged


def _merge(into: YamlMap, node: Node, rules: "Mapping[str, _Rule]", reader: Reader, known: Collection[str]) -> None:
    for key, child in reader.entries(node).items():
        rule = rules.get(key.lower(), rules.get(_ANY))
        if child.value is None or child.path == HOME_FOR_ANCHORS:
            continue
        if rule is None:
            if child.path.lower() not in known:
                reader.unknown_key(child, key, rules)
            elif child.value:
                reader.error(child, f"cannot be set in a supplemental file; move it to {reader.file}")
            continue

        if key != _ANY and key.lower() in rules:
            key = next((written for written in reversed(into) if written.lower() == key.lower()), key)
        _apply(rule, into, key, child, reader, known)


def _apply(rule: _Rule, into: YamlMap, key: str, node: Node, reader: Reader, known: Collection[str]) -> None:
    if rule is _Leaf.IGNORE:
        reader.warn(node, "has no effect here; it belongs in a file under jobs/")
    elif rule is _Leaf.ONCE:
        _set_once(into, key, node, reader)
    else:
        if into.get(key) is None:
            into.put(key, YamlList(node.line) if isinstance(rule, _Leaf) else YamlMap(node.line), node.line)
        target = into[key]  # if it is of the wrong kind, the section that reads it says so
        if isinstance(target, YamlList) and isinstance(rule, _Leaf):
            _append(target, node, rule, reader)
        elif isinstance(target, YamlMap) and not isinstance(rule, _Leaf):
            _merge(target, node, rule, reader, known)


def _set_once(into: YamlMap, key: str, node: Node, reader: Reader) -> None:
    if not into.get(key):
        into.put(key, node.value, node.line)
    elif node.value:
        reader.error(node, f"is also set at {reader.where(Node(None, into.line_of(key)))}; keep one of the two")


def _append(target: YamlList, node: Node, rule: _Leaf, reader: Reader) -> None:
    earlier = Node(target, target.line).items() if rule is _Leaf.DISTINCT_LABELS else []
    for item in reader.items(node):
        label = item.field("label").value
        if twin := next((each for each in earlier if each.field("label").value == label), None):
            reader.error(item, f"`{label}` is also restricted at {reader.where(twin)}; keep one of the two")
        target.add(item.value, item.line)


def _copy(value: Yaml, offset: int) -> Yaml:
    """With its lines moved, and with nothing shared between an anchor and its aliases."""
    if isinstance(value, YamlMap):
        entries = YamlMap(value.line + offset)
        entries.duplicates = [(key, line + offset) for key, line in value.duplicates]
        for key, inner in value.items():
            entries.put(key, _copy(inner, offset), value.line_of(key) + offset)
        return entries
    if isinstance(value, YamlList):
        items = YamlList(value.line + offset)
        for index, inner in enumerate(value):
            items.add(_copy(inner, offset), value.line_of(index) + offset)
        return items
    return value
