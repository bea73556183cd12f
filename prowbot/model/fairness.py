"""How repositories share a limit on concurrent work, so that one whose work hangs cannot starve the others."""

MIN_SPARE = 12


def spare_share(limit: int, running: int) -> int:
    """Return how much work a repository may have running once `limit` is reached and only spare slots are left.

    A single busy repository gets the whole limit, and the total never passes the limit plus the spare slots. In the
    second half of the spare slots a repository gets only one, so it takes many repositories to use them up.
    """
    spare = max(2 * limit, MIN_SPARE)
    if running < limit + spare // 2:
        return max(limit // 4, 1)
    return 1 if running < limit + spare else 0
