"""The command of the init container that checks out a job's repositories."""

from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import PurePosixPath

from yarl import URL

from prowbot.model.runs import Checkout
from prowbot.runners.errors import CannotRun

CHECKOUT = "prowbot-checkout"
CONFLICT = 3  # the script's exit code

_SCRIPT = files(__package__).joinpath("checkout.sh").read_text()


def folder_of(checkout: Checkout, gopath: str) -> str:
    path = PurePosixPath(checkout.path)
    if path.is_absolute() or ".." in path.parts:
        raise CannotRun(f"the checkout path {checkout.path} leads out of the workspace")
    return f"{gopath}/src/{path}"


def checkout_command(
    checkouts: Sequence[Checkout], git_url: Callable[[str], str], gopath: str, token_file: str = ""
) -> list[str]:
    github = URL(git_url(checkouts[0].repo))
    command = ["sh", "-c", _SCRIPT, "checkout", token_file, str(github.origin()) if github.host else ""]
    for checkout in checkouts:
        command += [
            folder_of(checkout, gopath),
            checkout.clone_uri or _without_credentials(git_url(checkout.repo)),
            f"refs/{'tags' if checkout.is_tag else 'heads'}/{checkout.base_ref}",
            checkout.base_sha or "",
            str(checkout.clone_depth or ""),
            "" if checkout.skip_submodules else "submodules",
            str(len(checkout.pulls)),
        ]
        for pull in checkout.pulls:
            command += [str(pull.number), pull.sha]
    return command


def _without_credentials(address: str) -> str:
    url = URL(address)
    return str(url.with_user(None)) if url.host else address
