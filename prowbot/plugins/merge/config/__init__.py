"""The config sections that govern merging, and the checks of those sections."""
