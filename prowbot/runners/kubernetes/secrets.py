"""Finds the Secrets that a pod is given, so that the job can be checked for trust and their values masked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class SecretReference:
    name: str
    optional: bool


def secrets_in(part: Any) -> Iterator[SecretReference]:
    """Find the Secrets named anywhere in a pod spec: in variables, `envFrom` and volumes of every kind."""
    if isinstance(part, list | tuple):
        for each in part:
            yield from secrets_in(each)
    elif isinstance(part, dict):
        for key, value in part.items():
            if key in ("secret", "secretRef", "secretKeyRef") and isinstance(value, dict):
                # Report both keys: Kubernetes reads only one, so a job could put a harmless name in the other.
                for name in filter(None, (value.get("secretName"), value.get("name"))):
                    yield SecretReference(str(name), bool(value.get("optional")))
            else:
                yield from secrets_in(value)
