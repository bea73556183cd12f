"""Gives a local job its Secrets, and a folder for each secret and emptyDir volume that it mounts."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from prowbot.runners import CannotRun
from prowbot.runners.local.pod import Pod, SecretItem, SecretVolume
from prowbot.runners.local.workspace import relative_path

NAME = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")  # also rejects the `..data` of a mounted Secret


class SecretsFolder:
    """A folder of `NAME/KEY` files that stand for Kubernetes Secrets. Each value read is masked in the output."""

    def __init__(self, folder: Path | None, hide: Callable[[bytes], None]) -> None:
        self._folder = folder
        self._hide = hide

    def keys(self, name: str, optional: bool) -> list[str]:
        if self._folder and NAME.fullmatch(name) and (self._folder / name).is_dir():
            files = (self._folder / name).iterdir()
            return sorted(file.name for file in files if NAME.fullmatch(file.name) and file.is_file())
        if optional:
            return []
        raise CannotRun(f"There is no secret {name!r} in the local runner's secrets_dir.")

    def value(self, name: str, key: str, optional: bool) -> bytes | None:
        if key not in self.keys(name, optional):
            if optional:
                return None
            raise CannotRun(f"The secret {name!r} has no key {key!r}.")

        assert self._folder
        value = (self._folder / name / key).read_bytes()
        # Also mask the stripped value, because a shell drops a file's last newline.
        for form in {value, value.strip()}:
            if form.strip():
                self._hide(form)
        return value

    def values(self, name: str, optional: bool) -> dict[str, bytes]:
        return {key: self.value(name, key, optional) or b"" for key in self.keys(name, optional)}


@dataclass(frozen=True, slots=True)
class File:
    content: bytes = field(repr=False)
    mode: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Mount:
    volume: int  # the volume's index in the pod spec; mounts of one volume share a folder
    target: PurePosixPath
    sub_path: PurePosixPath = field(default_factory=PurePosixPath)
    files: Mapping[PurePosixPath, File] = field(default_factory=dict)
    read_only: bool = False

    def write(self, volumes: Path) -> Path:
        """Write the volume's files, and return the file or folder to mount."""
        folder = volumes / str(self.volume)
        for path, file in self.files.items():
            if not (folder / path).is_file():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(file.content)
                (folder / path).chmod(file.mode & 0o777 | 0o400)

        source = folder / self.sub_path
        if not source.exists():
            source.mkdir(parents=True)
        return source


def build_mounts(pod: Pod, secrets: SecretsFolder) -> list[Mount]:
    indexes = {volume.name: index for index, volume in enumerate(pod.volumes)}
    mounts = []
    for mount in pod.container.volume_mounts:
        if mount.name not in indexes:
            raise CannotRun(f"The job mounts {mount.name!r}, which is not among its volumes.")

        volume = pod.volumes[indexes[mount.name]]
        if volume.model_extra:
            kind = min(volume.model_extra)
            raise CannotRun(f"The volume {volume.name!r} is a {kind}; the local runner has only secret and emptyDir.")
        mounts.append(
            Mount(
                volume=indexes[mount.name],
                target="/" / relative_path(mount.mount_path.lstrip("/"), "mountPath"),
                sub_path=relative_path(mount.sub_path, "subPath"),
                files=_files(volume.secret, secrets) if volume.secret else {},
                read_only=mount.read_only or volume.secret is not None,
            )
        )
    return mounts


def _files(volume: SecretVolume, secrets: SecretsFolder) -> dict[PurePosixPath, File]:
    items = volume.items or [SecretItem(key=key, path=key) for key in secrets.keys(volume.secret_name, volume.optional)]
    files = {}
    for item in items:
        content = secrets.value(volume.secret_name, item.key, volume.optional)
        if content is not None:
            mode = volume.default_mode if item.mode is None else item.mode
            files[relative_path(item.path, "secret's path")] = File(content, mode)
    return files
