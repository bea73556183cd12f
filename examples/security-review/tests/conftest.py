pytest_plugins = ["prowbot.testing"]
