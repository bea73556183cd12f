"""The runner's own lines in a job's log."""

from prowbot.runners import Output


async def remark(output: Output, text: str) -> None:
    await output.log(f"prowbot: {text}\n".encode(errors="replace"))
