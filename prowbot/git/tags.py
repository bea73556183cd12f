"""Keeps a mirror's tags the same as the remote's."""

from prowbot.git import remotes
from prowbot.git.program import Git
from prowbot.git.remotes import Remote

ALL = "refs/tags/*"


async def fetch(git: Git, remote: Remote) -> None:
    """The old ones go first, so that a deleted tag does not linger. Their objects stay, and are not sent again."""
    if deletions := await git.read("for-each-ref", "--format=delete %(refname)", "refs/tags"):
        await git.read("update-ref", "--stdin", stdin=deletions)
    await remotes.fetch(git, remote, {ALL: ALL})


async def commit_of(git: Git, name: str) -> str | None:
    """The commit that a tag's full ref, or the id of an annotated tag, leads to."""
    result = await git.run("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")
    return None if result.code else result.output.decode().strip()
