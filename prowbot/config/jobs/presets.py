"""Presets: variables, volumes and tolerations that a job gets through its labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from prowbot.config.jobs.pods import Mount, Variable, Volume, for_kubernetes
from prowbot.config.jobs.reading import JobReader, Written
from prowbot.config.reader import Node
from prowbot.formats.yaml import size_of


class _WrittenPreset(Written):
    labels: Mapping[str, str] = {}
    env: tuple[Variable, ...] = ()
    volumes: tuple[Volume, ...] = ()
    volumeMounts: tuple[Mount, ...] = ()  # noqa: N815
    tolerations: tuple[dict[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Preset:
    labels: Mapping[str, str]
    parts: Mapping[str, Any]
    size: int
    place: str


def read_presets(lists: Iterable[tuple[Node, JobReader]], earlier: Iterable[Preset] = ()) -> tuple[Preset, ...]:
    presets = list(earlier)
    places = {pair: preset.place for preset in presets for pair in preset.labels.items()}
    for node, reader in lists:
        for item in reader.items(node):
            entry = reader.tidy(item, _WrittenPreset)
            written = reader.validate(entry, _WrittenPreset)
            if written is None:
                continue

            preset = Preset(
                written.labels, for_kubernetes(entry.value), size_of(entry.value), f"{reader.file}:{item.line}"
            )
            for label, value in preset.labels.items():
                if place := places.get((label, value)):
                    reader.error(entry.child("labels"), f"`{label}: {value}` already selects the preset at {place}")
                places[label, value] = preset.place
            presets.append(preset)
    return tuple(presets)


def apply_presets(
    pod: dict[str, Any], labels: Mapping[str, str], presets: Iterable[Preset], job: Node, reader: JobReader
) -> dict[str, Any]:
    """Adds to the pod's lists, and returns the pod."""
    containers = pod.get("containers", [])
    lists = [(pod, "volumes"), *((container, key) for container in containers for key in ("env", "volumeMounts"))]
    taken = [{entry["name"] for entry in owner.get(key, ())} for owner, key in lists]
    for preset in presets:
        if not preset.labels.items() <= labels.items():
            continue

        reader.count(preset.size * max(len(containers), 1))
        for (owner, key), names in zip(lists, taken, strict=True):
            for entry in preset.parts.get(key, ()):
                if entry["name"] in names:
                    reader.error(job, f"the preset at {preset.place} adds `{entry['name']}` to `{key}` a second time")
                names.add(entry["name"])
                owner.setdefault(key, []).append(entry)
        if tolerations := preset.parts.get("tolerations"):
            pod.setdefault("tolerations", []).extend(tolerations)
    return pod
