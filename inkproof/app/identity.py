"""Identifying the app's user, and whether they are a supervisor."""

import threading
import time
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from inkproof import BadInputError
from inkproof.api.common import get_current_user
from inkproof.service.access import is_loopback

AUTH_KEYS = "redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url"


class User(NamedTuple):
    name: str
    is_supervisor: bool


class SessionRegistry:
    """Tracks sign-outs. Streamlit's own end only the tab in which they happen.

    A session is identified by its ID token's `sub` and `iat`, so only the provider's clock counts.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest_issued_at: dict[str, float] = {}
        self._revoked_until: dict[str, float] = {}

    def accept(self, subject: str, issued_at: float) -> bool:
        """Register a session, and return whether it began after its user last signed out."""
        with self._lock:
            self._latest_issued_at[subject] = max(issued_at, self._latest_issued_at.get(subject, 0))
            return issued_at > self._revoked_until.get(subject, 0)

    def revoke_all(self, subject: str) -> None:
        with self._lock:
            self._revoked_until[subject] = self._latest_issued_at[subject]


@dataclass(frozen=True)
class Authenticator:
    secrets_path: Path | None
    """Streamlit's secrets file, whose section `auth` names an OpenID Connect provider."""
    user_header: str | None
    supervisors: frozenset[str]
    sessions: SessionRegistry = field(default_factory=SessionRegistry)

    @classmethod
    def from_options(
        cls, host: str, secrets: Path | None, header: str | None, supervisors: Iterable[str]
    ) -> "Authenticator":
        names = frozenset(name.strip().casefold() for name in supervisors)
        if secrets and header:
            raise BadInputError("Give --login or --user-header, not both.")
        if not (secrets or header) and (names or not is_loopback(host)):
            purpose = "To tell supervisors from others" if names else f"To listen on {host}"
            raise BadInputError(
                f"{purpose}, the app must identify its users. Give --login or --user-header."
            )
        if secrets:
            try:
                auth = tomllib.loads(secrets.read_text("utf-8-sig")).get("auth", {})
            except (OSError, ValueError) as error:
                raise BadInputError(f"{secrets} cannot be read: {error}.") from None
            if missing := [key for key in AUTH_KEYS if key not in auth]:
                raise BadInputError(f"{secrets} lacks {', '.join(missing)} in its section [auth].")
        return cls(secrets and secrets.absolute(), header, names)

    @property
    def requires_login(self) -> bool:
        return bool(self.secrets_path or self.user_header)

    def get_user(self) -> User | None:
        """With no login, the app listens on loopback only, and its user owns the workspace."""
        if not self.requires_login:
            return User(get_current_user(), is_supervisor=True)
        name = _read_header(self.user_header) if self.user_header else self._read_token_name()
        return User(name, name.casefold() in self.supervisors) if name else None

    def sign_out(self) -> None:
        self.sessions.revoke_all(str(st.user["sub"]))
        st.logout()

    def _read_token_name(self) -> str | None:
        claims = st.user
        # Streamlit's cookie lasts 30 days, and Streamlit does not check `exp`.
        if not claims.get("is_logged_in") or time.time() >= float(str(claims["exp"])):
            return None
        subject = str(claims["sub"])
        if not self.sessions.accept(subject, float(str(claims["iat"]))):
            return None
        # Some providers let anybody claim an address.
        is_verified = claims.get("email_verified") in {True, "true"}
        return str(claims["email"]) if is_verified and claims.get("email") else subject


def _read_header(name: str) -> str | None:
    values = st.context.headers.get_all(name)
    if len(values) != 1:
        return None
    value = values[0]
    with suppress(UnicodeError):  # Proxies send UTF-8, and Streamlit decodes headers as Latin-1.
        value = value.encode("latin-1").decode("utf-8")
    return value.strip()
