"""GitHub chat-ops in one process and one database. Only `prowbot.api` and `prowbot.testing` are public modules."""

__all__: list[str] = []

PLUGIN_GROUP = "prowbot.plugins"  # the entry-point group under which a package registers its plugins
