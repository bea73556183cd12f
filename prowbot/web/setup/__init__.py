"""The first run: from no credentials to a working repository, with no restart."""
