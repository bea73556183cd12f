"""The interface between the engine and plugins: how a plugin is declared, and what its handlers can read."""
