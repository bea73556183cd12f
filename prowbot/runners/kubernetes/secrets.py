"""Finds the Secrets that a pod is given, so that their values can be masked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from prowbot.runners import Output
from prowbot.runners.kubernetes.cluster import Cluster, ObjectNotFound
from prowbot.runners.kubernetes.objects import Pod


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
                # Kubernetes reads one of the two keys and ignores the other, so a job could use one as a decoy.
                for name in filter(None, (value.get("secretName"), value.get("name"))):
                    yield SecretReference(str(name), bool(value.get("optional")))
            else:
                yield from secrets_in(value)


async def hide_secrets(cluster: Cluster, pod: Pod, output: Output) -> None:
    """Mask the pod's Secrets, or raise if one is unreadable. The cluster may have added some to the manifest's."""
    for reference in dict.fromkeys(secrets_in(pod.spec)):
        try:
            secret = await cluster.secret(reference.name)
        except ObjectNotFound:
            if reference.optional:
                continue
            raise
        for value in secret.values:
            output.hide(value)
