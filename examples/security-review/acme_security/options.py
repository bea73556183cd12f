"""The plugin's entry in plugins.yaml, which says which files are sensitive."""

from prowbot.api import Context, Options, Pattern, PerRepo, facts


class SecurityOptions(Options):
    paths: tuple[Pattern, ...] = ()
    """Regular expressions for the files that need a security review."""


OPTIONS = PerRepo("security", SecurityOptions)


async def is_sensitive(ctx: Context) -> bool:
    """Return whether the pull request changes a sensitive file. An incomplete list of files counts as sensitive."""
    patterns = ctx.options(OPTIONS).paths
    if not patterns:
        return False
    changes = await facts.changed_files(ctx)
    return not changes.complete or any(pattern.search(path) for pattern in patterns for path in changes.paths)
