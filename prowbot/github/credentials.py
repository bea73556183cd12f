"""The two kinds of credentials that an operator can give. Both are checked when made, and neither shows in a repr."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)

    def __post_init__(self) -> None:
        value = self.value.strip()
        if not (value and value.isascii() and value.isprintable()):
            raise ValueError("the GitHub token must be one line of ASCII text")


@dataclass(frozen=True)
class AppKey:
    app_id: int | str
    private_key: str = field(repr=False)  # PEM

    def __post_init__(self) -> None:
        _ = self._key

    def sign(self, now: datetime) -> str:
        """A JWT that speaks for the App itself. Its times allow for a clock that is a minute out."""
        import jwt

        claims = {"iss": str(self.app_id), "iat": now - timedelta(minutes=1), "exp": now + timedelta(minutes=9)}
        return jwt.encode(claims, self._key, algorithm="RS256")

    @cached_property
    def _key(self) -> "RSAPrivateKey":
        # Imported here, like jwt above, so that only an App pays for them at start-up.
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        pem = self.private_key.replace("\\n", "\n")  # as it is often written in an environment file
        try:
            key = load_pem_private_key(pem.encode(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None

        if not isinstance(key, RSAPrivateKey):
            raise ValueError(
                "the GitHub App's private key is not an unencrypted RSA key in PEM form: "
                "give the whole .pem file that GitHub generated, with its BEGIN and END lines"
            )
        return key
