"""Works out from a request's credentials who is calling."""

from dataclasses import dataclass

from prowbot.simulator.github.errors import ApiError
from prowbot.simulator.github.hub import Hub
from prowbot.simulator.github.records import Account, Org


@dataclass(frozen=True)
class Caller:
    account: Account
    installed_on: Org | None = None

    @property
    def payer(self) -> Account:
        """Whose rate limit the request counts against."""
        return self.installed_on or self.account

    def can_see(self, owner: Account) -> bool:
        return self.installed_on in (None, owner)


def identify(hub: Hub, authorization: str, *, as_app: bool) -> Caller:
    """An App's own routes take its JWT. All others take a user's or an installation's token."""
    _, _, secret = authorization.partition(" ")
    if not secret:
        raise ApiError(401, "Requires authentication")

    if as_app:
        if not hub.app:
            raise ApiError(401, "A JSON web token could not be decoded")
        hub.app.verify(secret)
        return Caller(hub.app.account)

    return holder_of(hub, secret)


def holder_of(hub: Hub, secret: str) -> Caller:
    """Whose token this is: a user's or an installation's."""
    if secret == hub.bot_token:
        return Caller(hub.bot)
    if account := hub.user_tokens.get(secret):
        return Caller(account)
    if hub.app and (token := hub.app.tokens.get(secret)) and hub.now() < token.expires_at:
        return Caller(hub.app.account, token.org)
    raise ApiError(401, "Bad credentials")
