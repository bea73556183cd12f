"""Plugins that decide whether a pull request may merge, and merge it."""
