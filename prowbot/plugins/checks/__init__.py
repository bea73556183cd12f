"""Plugins that inspect a pull request and label it."""
