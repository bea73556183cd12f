"""Plugins that label, sort and age issues and pull requests."""
