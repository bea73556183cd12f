"""Follows repositories through renames and transfers, by GitHub's ids."""
