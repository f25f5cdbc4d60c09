"""Authentication and authorization of the service's callers."""

import hashlib
import hmac
import ipaddress
import os
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from starlette.requests import Request

from inkproof import BadInputError
from inkproof.service.errors import ServiceError

Role = Literal["verify", "review", "admin"]
TOKEN_VARIABLES: dict[Role, str] = {
    "verify": "INKPROOF_VERIFY_TOKEN",
    "review": "INKPROOF_REVIEW_TOKEN",
    "admin": "INKPROOF_ADMIN_TOKEN",
}
MIN_TOKEN_LENGTH = 16


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class AccessPolicy:
    tokens: dict[Role, list[str]]
    """A role may have several tokens, one for each caller or during a rotation."""

    @classmethod
    def from_environment(cls, host: str) -> "AccessPolicy":
        """Read the tokens, which a service that listens on `host` may be required to have."""
        tokens = {role: os.environ.get(name, "").split() for role, name in TOKEN_VARIABLES.items()}
        all_tokens = [token for role_tokens in tokens.values() for token in role_tokens]
        names = f"{TOKEN_VARIABLES['verify']} and {TOKEN_VARIABLES['admin']}"
        if not is_loopback(host) and not (tokens["verify"] and tokens["admin"]):
            raise BadInputError(f"To listen on {host}, set {names}.")
        has_short_token = any(len(token) < MIN_TOKEN_LENGTH for token in all_tokens)
        if has_short_token or len(set(all_tokens)) < len(all_tokens):
            raise BadInputError(
                f"{names}, and any review token, must differ, and have {MIN_TOKEN_LENGTH} "
                "characters or more. `openssl rand -hex 24` makes one."
            )
        return cls(tokens)

    @property
    def has_tokens(self) -> bool:
        return any(self.tokens.values())

    def is_admin(self, request: Request) -> bool:
        return not self.has_tokens or self._find_role(request) == "admin"

    def authorize_caller(self, request: Request, required_role: Role) -> str:
        """Return a name for the caller that does not reveal the token, or raise 401 or 403."""
        if not self.has_tokens:
            # A page in the user's browser can reach loopback too, under its own host or origin.
            host = request.headers.get("host", "")
            origin = request.headers.get("origin")
            if not is_loopback(_parse_hostname(host)) or origin not in {None, f"http://{host}"}:
                message = "With no tokens set, only this machine's programs may call."
                raise ServiceError("foreign_origin", message)
            return "loopback"
        role = self._find_role(request)
        if role is None:
            headers = {"WWW-Authenticate": "Bearer"}
            raise ServiceError("invalid_token", "Send a bearer token.", headers)
        if role != required_role and (role, required_role) != ("admin", "review"):
            variable = TOKEN_VARIABLES[required_role]
            raise ServiceError("wrong_role", f"This needs the token in {variable}.")
        return f"{role} token {hashlib.sha256(_get_bearer_token(request)).hexdigest()[:8]}"

    def _find_role(self, request: Request) -> Role | None:
        presented = _get_bearer_token(request)
        for role, tokens in self.tokens.items():
            if any(hmac.compare_digest(token.encode(), presented) for token in tokens):
                return role
        return None


def _get_bearer_token(request: Request) -> bytes:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.encode() if scheme.lower() == "bearer" else b""


def _parse_hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
