"""A job's pod spec, and the presets that add variables, volumes and tolerations to it by label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from prowbot.config.jobs.reading import JobReader, ProwModel
from prowbot.config.reader import Node
from prowbot.formats.yaml import Unquoted, Yaml, size_of

# Under these keys, an unquoted number or boolean is read as a string. Elsewhere in a pod spec it keeps its type.
_TEXT = """
    args command name value values key image path subPath mountPath workingDir secretName claimName serviceAccount
    serviceAccountName priorityClassName hostname hostnames nodeName sizeLimit divisor prefix namespaces
"""
_TEXT_KEYS = frozenset(_TEXT.split())
_TEXT_MAPS = frozenset(
    {"nodeSelector", "matchLabels", "labels", "annotations", "limits", "requests", "volumeAttributes"}
)


class Variable(ProwModel):
    other_keys = "valueFrom"

    name: str
    value: str = ""


class Mount(ProwModel):
    other_keys = "mountPath readOnly recursiveReadOnly subPath subPathExpr mountPropagation"

    name: str


class Volume(ProwModel):
    other_keys = """
        hostPath emptyDir gcePersistentDisk awsElasticBlockStore gitRepo secret nfs iscsi glusterfs
        persistentVolumeClaim rbd flexVolume cinder cephfs flocker downwardAPI fc azureFile configMap vsphereVolume
        quobyte azureDisk photonPersistentDisk projected portworxVolume scaleIO storageos csi ephemeral image
    """

    name: str


class Container(ProwModel):
    other_keys = """
        ports envFrom resources resizePolicy restartPolicy restartPolicyRules volumeDevices livenessProbe readinessProbe
        startupProbe lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy securityContext stdin
        stdinOnce tty workingDir
    """

    name: str = ""
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    volumeMounts: tuple[Mount, ...] = ()  # noqa: N815


class Pod(ProwModel):
    other_keys = """
        ephemeralContainers restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds dnsPolicy
        nodeSelector serviceAccountName serviceAccount automountServiceAccountToken nodeName hostNetwork hostPID hostIPC
        shareProcessNamespace securityContext imagePullSecrets hostname subdomain affinity schedulerName hostAliases
        priorityClassName priority dnsConfig readinessGates runtimeClassName enableServiceLinks preemptionPolicy
        overhead topologySpreadConstraints setHostnameAsFQDN os hostUsers schedulingGates resourceClaims resources
        hostnameOverride
    """

    containers: tuple[Container, ...] = ()
    initContainers: tuple[Container, ...] = ()  # noqa: N815
    volumes: tuple[Volume, ...] = ()
    tolerations: tuple[dict[str, str], ...] = ()


def for_kubernetes(value: Yaml, as_text: bool = False) -> Any:
    """Convert YAML to plain data, in which `privileged: true` and `containerPort: 80` have their types."""
    if isinstance(value, list):
        return [for_kubernetes(item, as_text) for item in value]
    if isinstance(value, dict):
        return {key: for_kubernetes(inner, as_text or _holds_text(key, inner)) for key, inner in value.items()}
    if isinstance(value, Unquoted):
        return str(value) if as_text else value.meaning
    return value


def _holds_text(key: str, value: Yaml) -> bool:
    return key in (_TEXT_MAPS if isinstance(value, dict) else _TEXT_KEYS)


class _WrittenPreset(ProwModel):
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
    place: str  # FILE:LINE


def read_presets(lists: Iterable[tuple[Node, JobReader]], earlier: Iterable[Preset] = ()) -> tuple[Preset, ...]:
    presets = list(earlier)
    places = {pair: preset.place for preset in presets for pair in preset.labels.items()}
    for node, reader in lists:
        for item in reader.items(node):
            entry = reader.normalize(item, _WrittenPreset)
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
    """Add the matching presets to the pod's lists, and return the pod."""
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
