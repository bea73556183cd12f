"""Plugins that are always on and maintain the bot's own data: resync, redaction, retention and the dashboard."""
