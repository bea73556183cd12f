"""The real server against a simulated GitHub and Bugzilla: in the browser, or narrated in the terminal."""

from prowbot.demo.narration import play

__all__ = ["play"]
