"""The workings of the stand-in GitHub: what it remembers, its rules, its JSON and its HTTP server."""
