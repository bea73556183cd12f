"""Plugins that start CI jobs and report their results."""
