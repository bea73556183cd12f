"""Commands that are typed without a slash, as Atlantis's are. They must be told from sentences about Atlantis."""

from prowbot.engine.commands.parser.typos import is_slip
from prowbot.engine.commands.parser.words import is_question

BARE_NAME = "atlantis"
BARE_START = r"(?i:atlantis\s+\S|at[a-z]{5,7}\s+(?:plan|apply|unlock)\b)"  # the second is for typos

_VERBS = ("plan", "apply", "unlock", "import", "state", "version", "approve_policies", "cancel")


def is_prose(line: str) -> bool:
    """Such as "atlantis plan is slow today", or "atlantis apply?"."""
    name, *words = line.split() or [""]
    if not is_slip(name, BARE_NAME) or is_question(line[-1:]):
        return True
    if words[:2] == ["state", "rm"] or (words[:1] == ["import"] and "." in "".join(words[1:2])):
        return False  # we lack these, and say so
    return len(words) > 2 and not any(word.startswith("-") and word != "-" for word in words[:3])


def could_be_prose(line: str) -> bool:
    """For a line that fits no command. A verb of Atlantis's, or a flag, shows that it was meant as one."""
    words = line.lower().split()[1:]
    return not any(word in _VERBS for word in words[:1]) and not any(word[0] == "-" for word in words[:2])
