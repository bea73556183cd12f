"""GitHub's search, which has a small budget of its own and an index that lags."""

from urllib.parse import urlencode

from pydantic import BaseModel

from prowbot.github.payloads import User
from prowbot.github.session import RepoSession


class _Users(BaseModel):
    items: list[User]


class Search:
    def __init__(self, session: RepoSession) -> None:
        self._session = session

    async def login_with(self, email: str) -> str | None:
        """The one account that shows this address on its profile."""
        if email.split() != [email] or ":" in email:  # it would be read as more search terms
            return None
        found = await self._session.get(_Users, f"/search/users?{urlencode({'q': f'{email} in:email'})}")
        return found.items[0].login if len(found.items) == 1 else None
