"""Reads the config folder. Plugins declare their own sections, so this package imports no plugin."""

from prowbot.config.folder import fingerprint
from prowbot.config.loading import Config, ConfigError, load_config
from prowbot.config.options import Options
from prowbot.config.scopes import ByScope, Scopes, entries_for, for_name, for_repo, names_repo
from prowbot.config.sections import Layered, PerRepo, Section, Shared

__all__ = [
    "ByScope",
    "Config",
    "ConfigError",
    "Layered",
    "Options",
    "PerRepo",
    "Scopes",
    "Section",
    "Shared",
    "entries_for",
    "fingerprint",
    "for_name",
    "for_repo",
    "load_config",
    "names_repo",
]
