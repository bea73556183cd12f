"""Finds what a mistyped name was meant to be."""

from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA


def nearest(name: str, known: Iterable[str], limit: int = 1) -> list[str]:
    """Return the known names that are close to `name`, closest first."""
    matches = process.extract(
        name, sorted(known), scorer=OSA.normalized_similarity, processor=str.lower, score_cutoff=0.6, limit=limit
    )
    return [match for match, _, _ in matches]
