"""Labels and annotations, in the form that Kubernetes accepts."""

import re
from collections.abc import Mapping

_PREFIX = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_CONTROLLERS_OWN = re.compile(r"(batch\.kubernetes\.io/)?(job-name|controller-uid)")


def valid_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: _word(value) for key, value in with_valid_keys(labels).items() if not _CONTROLLERS_OWN.fullmatch(key)}


def with_valid_keys(entries: Mapping[str, str]) -> dict[str, str]:
    return {valid: value for key, value in entries.items() if (valid := _key(key))}


def _key(key: str) -> str:
    prefix, _, name = key.rpartition("/")
    if len(prefix) <= 253 and _PREFIX.fullmatch(prefix) and _word(name):
        return f"{prefix}/{_word(name)}"
    return _word(key)


def _word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", text)[:63].strip("-_.")
