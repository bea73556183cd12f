"""What the engine stores about items, commits and repositories."""
