"""Plugins that cherry-pick merged changes onto release branches."""
