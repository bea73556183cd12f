"""GitHub chat-ops in one process and one database. Modules are internal; the `prowbot` command is the interface."""

__all__: list[str] = []
