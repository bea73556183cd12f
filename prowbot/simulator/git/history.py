"""Questions about the ancestry of commits."""

from prowbot.simulator.git.objects import Commit, Objects


def ancestry(objects: Objects, tip: str) -> list[str]:
    """A commit and its ancestors, parents before children."""
    reachable: set[str] = set()
    waiting = [tip]
    while waiting:
        sha = waiting.pop()
        if sha not in reachable:
            reachable.add(sha)
            waiting.extend(objects.commits[sha].parents)

    # A commit can only be written after its parents, so the order of writing is the order wanted.
    return [sha for sha in objects.commits if sha in reachable]


def between(objects: Objects, base: str, head: str) -> list[Commit]:
    """The commits of `base..head`, oldest first."""
    known = set(ancestry(objects, base))
    return [objects.commits[sha] for sha in ancestry(objects, head) if sha not in known]


def merge_base(objects: Objects, left: str, right: str) -> str:
    known = set(ancestry(objects, left))
    return next(sha for sha in reversed(ancestry(objects, right)) if sha in known)


def are_related(objects: Objects, left: str, right: str) -> bool:
    return not set(ancestry(objects, left)).isdisjoint(ancestry(objects, right))


def is_rewrite(objects: Objects, before: str, after: str) -> bool:
    """Whether moving a branch like this takes a force-push."""
    return before not in ancestry(objects, after)
