"""Plain data types that all other packages share. Nothing here does I/O."""
