import os

import pytest

from prowbot.model.errors import Refused
from prowbot.model.items import ChangedFile
from tests.git.repository import lines


async def test_files_are_listed_from_the_merge_base_in_githubs_words(mirror, origin):
    origin.switch("main")
    origin.commit({"kind": "a file\n"})
    origin.switch("topic", "main")
    (origin.path / "kind").unlink()
    (origin.path / "kind").symlink_to("z.txt")
    odd = os.fsdecode(b":\t\xff")
    head = origin.commit(
        {"a.txt": None, "c.txt": lines(l3="x"), "b.txt": None, odd: b"\0", "unreleased.txt": "new\nmore\n"}
    )
    origin.switch("main")
    base = origin.commit({"later.txt": "x\n"})

    def blob(path):
        return origin.tip(f"topic:{path}")

    assert await mirror.changed_files(base, head) == (
        ChangedFile(path=":\t\ufffd", status="added", blob=blob(odd)),
        ChangedFile(path="b.txt", status="removed", blob=origin.tip("main:b.txt"), deletions=1),
        ChangedFile(
            path="c.txt", status="renamed", previous_path="a.txt", blob=blob("c.txt"), additions=1, deletions=1
        ),
        ChangedFile(path="kind", status="changed", blob=blob("kind"), additions=1, deletions=1),
        ChangedFile(path="unreleased.txt", status="modified", blob=blob("unreleased.txt"), additions=1),
    )
    assert await mirror.changed_files(base, base) == ()


async def test_unrelated_histories_are_refused(mirror, origin):
    origin.git("checkout", "--orphan", "apart")
    head = origin.commit({})

    with pytest.raises(Refused, match="no history in common"):
        await mirror.changed_files(origin.tip("main"), head)
