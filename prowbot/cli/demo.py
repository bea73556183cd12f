"""`prowbot demo`: the bot at work, with no GitHub and no set-up."""


def demo() -> None:
    """Play a pull request through the real server, against a simulated GitHub on this machine."""
    import asyncio

    from rich.console import Console

    from prowbot.demo import play
    from prowbot.logs import configure_logs

    configure_logs("warning", as_json=False)
    asyncio.run(play(Console()))
