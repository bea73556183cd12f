"""Turns queued events into decisions, and decisions into writes."""
