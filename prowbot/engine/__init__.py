"""Runs queued events through the plugins, records what they decide, and sends the resulting writes to GitHub."""
