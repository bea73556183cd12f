"""The hidden marker in each of the bot's comments, by which a retry finds what an unanswered request created."""

from prowbot.model.markdown import MAX_COMMENT

_CUT = "\n\n… (cut short: this comment is at GitHub's size limit)"


def _marker(target: str) -> str:
    return f"<!-- prowbot {target} -->"


def mark(body: str, target: str) -> str:
    """Add the marker as the last line, or the last but one where other tools look for their own hidden last line."""
    text, _, last_line = body.rpartition("\n")
    if last_line.startswith("<!--") and len(last_line) < MAX_COMMENT // 2:
        ending = f"\n{_marker(target)}\n{last_line}"
    else:
        text, ending = body, f"\n\n{_marker(target)}"
    room = MAX_COMMENT - len(ending)
    if len(text) > room:  # only whole lines stay: half a code span would set free the text that it quotes
        text = text[: room - len(_CUT)].rpartition("\n")[0] + _CUT
    return text + ending


def is_marked(body: str, target: str) -> bool:
    """Return whether a comment has this target's marker. Anyone can type one, so check the comment's author too."""
    return _marker(target) in body.rstrip().splitlines()[-2:]
