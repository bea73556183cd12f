"""The address at which GitHub reaches this server, and the one at which the browser does."""

from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from prowbot.config.settings import Settings


def checked_address(typed: str, web_url: str) -> str:
    """Raises ValueError, with words for the operator."""
    try:
        address = Settings.of(public_url=typed.rstrip("/").removesuffix("/hook")).public_url
        url = URL(address or "")
    except ValueError:
        address = None
    if not address or " " in address or url.path != "/":
        raise ValueError("Give an address such as https://bot.example.com, with no path, login or query.")
    if is_loopback(address) and not is_loopback(web_url):
        raise ValueError("GitHub cannot reach this machine's own address. Give that of a tunnel or a reverse proxy.")
    return address


def is_loopback(url: str) -> bool:
    host = URL(url).host or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


def browser_address(request: web.Request, public_url: str) -> str:
    """GitHub must send the browser back to where its cookie is. Behind a proxy, only `public_url` has the scheme."""
    return public_url if request.url.host == URL(public_url).host else str(request.url.origin())
