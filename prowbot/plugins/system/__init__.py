"""Plugins that look after the bot itself."""
