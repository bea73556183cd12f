import asyncio
import gzip
import random
from base64 import b64encode, encodebytes

import pytest

from prowbot.runners.kubernetes import artifacts
from prowbot.runners.kubernetes.artifacts import sidecar_command, store_artifacts
from tests.runners.kubernetes.runs import Recording


async def read(printed, output=None):
    async def chunks():
        for start in range(0, len(printed), 1000):
            yield printed[start : start + 1000]

    output = output or Recording()
    return output.files, " ".join(await store_artifacts(chunks(), output))


def entry(path, content=b"x"):
    return b"file " + b64encode(path) + b"\n" + encodebytes(gzip.compress(content, mtime=0)) + b"end of file\n"


async def test_the_sidecar_hands_back_its_folder_when_it_is_stopped(tmp_path):
    files = {"junit.xml": b"<x/>", "a b/-$(x)\n'é": random.Random(0).randbytes(200_000), "n" * 200: b""}
    sidecar = await asyncio.create_subprocess_exec(*sidecar_command(str(tmp_path)), stdout=asyncio.subprocess.PIPE)
    await sidecar.stdout.readline()
    for path, content in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)
    (tmp_path / "link").symlink_to("junit.xml")
    with (tmp_path / "core").open("wb") as core:
        core.truncate(64 * 2**20 + 1)

    sidecar.terminate()
    printed, _ = await sidecar.communicate()

    kept, problems = await read(printed)
    assert kept == files
    assert problems == "The artifact 'core' was left out: it has more than 64 MiB."
    rotated, killed = printed[printed.index(b"\n", -1000) + 1 :], printed[:1000]
    assert "junit.xml" in (await read(rotated))[0]
    assert "junit.xml" in (await read(killed))[0]


@pytest.mark.parametrize(
    ("rest", "problem"),
    [
        pytest.param(entry(b"../up"), "outside the folder", id="up"),
        pytest.param(entry(b"/root"), "outside the folder", id="absolute"),
        pytest.param(entry(b"bomb", bytes(3 * 2**20)), "they exceed 1 MiB", id="bomb"),
        pytest.param(b"x" * 10_000, "damaged", id="long line"),
        pytest.param((b"x" * 999 + b"\n") * 1100, "packed, they exceed 1 MiB", id="endless"),
        pytest.param(b"file eA==\nAAAA\n", "damaged", id="no gzip"),
        pytest.param(b"file ?\n", "damaged", id="no name"),
        pytest.param(b"file eA==\n", "cut short", id="cut"),
        pytest.param(b"", "before it had handed them all back", id="killed"),
        pytest.param(b"last line\n", "what the node keeps", id="rotated"),
    ],
)
async def test_a_bad_stream_keeps_the_whole_files_and_says_what_was_lost(rest, problem, monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_UNPACKED_BYTES", 2**20)
    monkeypatch.setattr(artifacts, "MAX_PRINTED_BYTES", 2**20)

    kept, problems = await read(entry(b"good") + rest)

    assert kept == {"good": b"x"}
    assert problem in problems


async def test_a_report_is_taken_once_however_many_files_surround_it():
    files = entry(b"junit.xml", b"first") + entry(b"log") * 10_001 + entry(b"junit.xml", b"again")

    assert await read(b"first line\n" + files + b"last line\n") == ({"junit.xml": b"first", "log": b"x"}, "")


async def test_a_file_that_the_output_gives_up_on_does_not_spoil_the_next():
    class Choosy(Recording):
        async def artifact(self, path, chunks):
            await (anext(chunks) if path == "big" else super().artifact(path, chunks))

    printed = b"first line\n" + entry(b"big", random.Random(0).randbytes(200_000)) + entry(b"next") + b"last line\n"

    assert await read(printed, Choosy()) == ({"next": b"x"}, "")
