"""Finds the slash commands in a comment, a review or a description."""
