"""Reads a pod's artifacts from the log of a sidecar, so that the pod needs no credentials. That log is untrusted."""

import asyncio
import zlib
from base64 import b64decode
from collections.abc import AsyncIterator
from importlib.resources import files

from prowbot.runners import Output
from prowbot.runners.output.junit import may_be_report

SIDECAR = "prowbot-artifacts"

MAX_PRINTED_BYTES = 128 * 2**20
MAX_UNPACKED_BYTES = 512 * 2**20
MAX_NAMED = 20  # how many oversized files are reported by name
MAX_LINE_BYTES = 8192

_SCRIPT = files(__package__).joinpath("artifacts.sh").read_text()


def sidecar_command(folder: str) -> list[str]:
    return ["sh", "-c", _SCRIPT, "artifacts", folder]


class _Unreadable(Exception):
    """The rest of the sidecar's log cannot be used. The message gives the reason."""


async def store_artifacts(printed: AsyncIterator[bytes], output: Output) -> list[str]:
    """Unpack the files that artifacts.sh printed into the output. Return the problems, as sentences for the log."""
    lines = _read_lines(printed)
    unpacker = _Unpacker(lines)
    marks = set()
    problems: list[str] = []
    try:
        async for line in lines:
            if line.startswith(b"file "):
                await unpacker.keep(_decode_path(line.removeprefix(b"file ")), output)
            elif line.startswith(b"too large") and len(problems) < MAX_NAMED:
                path = _decode_path(line.removeprefix(b"too large").strip())
                problems.append(f"The artifact {path!r} was left out: it has more than 64 MiB.")
            elif line in (b"first line", b"last line"):
                marks.add(line)
    except _Unreadable as error:
        return [*problems, f"Some artifacts were not kept: {error}."]
    except (ValueError, zlib.error):
        return [*problems, "Some artifacts were not kept: they arrived damaged."]

    if b"last line" not in marks:
        problems.append("Some artifacts may be missing: the pod ended before it had handed them all back.")
    elif b"first line" not in marks:
        problems.append("Some artifacts are missing: together they exceed what the node keeps of a container's log.")
    return problems


def _decode_path(encoded: bytes) -> str:
    return b64decode(encoded, validate=True).decode(errors="replace")


async def _read_lines(printed: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    rest, total = b"", 0
    async for chunk in printed:
        total += len(chunk)
        if total > MAX_PRINTED_BYTES:
            raise _Unreadable(f"packed, they exceed {MAX_PRINTED_BYTES // 2**20} MiB")
        *lines, rest = (rest + chunk).split(b"\n")
        if max(map(len, [*lines, rest])) > MAX_LINE_BYTES:
            raise _Unreadable("they arrived damaged")
        for line in lines:
            yield line
        await asyncio.sleep(0)


class _Unpacker:
    """Decodes the files in the sidecar's log, which are gzipped and in base64, within a limit on their total size."""

    def __init__(self, lines: AsyncIterator[bytes]) -> None:
        self._lines = lines
        self._reports: set[str] = set()  # JUnit reports already stored; the sidecar prints each report twice
        self._bytes = 0

    async def keep(self, path: str, output: Output) -> None:
        if path in self._reports:
            return
        if may_be_report(path):
            self._reports.add(path)
        if "\0" in path or {"", ".", ".."} & set(path.split("/")):
            raise _Unreadable("one has a path outside the folder")
        await output.artifact(path, self._content())

    async def _content(self) -> AsyncIterator[bytes]:
        gzip = zlib.decompressobj(wbits=31)
        chunk = bytearray()
        async for line in self._lines:
            if line == b"end of file" or gzip.eof:
                break
            # A line is short, and unpacks to at most about a thousand times its length.
            data = gzip.decompress(b64decode(line, validate=True))
            self._bytes += len(data)
            if self._bytes > MAX_UNPACKED_BYTES:
                raise _Unreadable(f"they exceed {MAX_UNPACKED_BYTES // 2**20} MiB")
            chunk += data
            if len(chunk) >= 2**16:
                yield bytes(chunk)
                chunk.clear()
                await asyncio.sleep(0)
        if not gzip.eof:
            raise _Unreadable("one was cut short")
        yield bytes(chunk)
