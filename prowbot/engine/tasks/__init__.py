"""Slow work that runs outside an item's lane, and the engine's own background tasks."""
