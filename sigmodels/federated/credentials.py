"""Federation credentials: the coordinator's certificate authority, and a key pair per site."""

import ipaddress
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import filelock
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from pydantic import Field

from sigmodels.errors import BadInputError, format_list
from sigmodels.files import write_atomic
from sigmodels.types import FrozenModel

SITE_NAME_PATTERN = r"\w[\w.-]{0,62}"
ADDRESS_PATTERN = r"([A-Za-z0-9][A-Za-z0-9.-]{0,252}|\[[0-9A-Fa-f:]{2,39}\]):([1-9][0-9]{0,4})"
CERTIFICATE_LIFETIME = timedelta(days=3653)
MAX_INVITATION_BYTES = 100_000
_AUTHORITY = x509.Name.from_rfc4514_string("CN=Inkproof federation")


class Invitation(FrozenModel):
    """The address, CA certificate and private key with which a site joins. It is a secret."""

    format_version: Literal[1] = 1
    site: str = Field(pattern=f"^{SITE_NAME_PATTERN}$")
    address: str = Field(pattern=f"^{ADDRESS_PATTERN}$")
    authority: str
    key: str = Field(repr=False)

    @classmethod
    def from_path(cls, path: Path) -> "Invitation":
        try:
            with path.open("rb") as source:
                invitation = cls.model_validate(json.loads(source.read(MAX_INVITATION_BYTES)))
            x509.load_pem_x509_certificate(invitation.authority.encode())
            serialization.load_ssh_private_key(invitation.key.encode(), None)
        except OSError as error:
            raise BadInputError(f"{path} cannot be read: {error.strerror}.") from None
        except (ValueError, RecursionError, UnsupportedAlgorithm):
            raise BadInputError(
                f"{path} is not an invitation, or is damaged. The coordinator makes one with "
                "`inkproof federate invite`."
            ) from None
        return invitation


class Member(FrozenModel):
    host: str
    """The coordinator's host name in this site's invitation."""
    public_key: str


class RosterFile(FrozenModel):
    format_version: Literal[1] = 1
    authority: str
    key: str = Field(repr=False)
    members: dict[str, Member]


@dataclass(frozen=True)
class Roster:
    """The coordinator's CA and the public keys of the invited sites, stored in `directory`."""

    directory: Path

    def list_members(self) -> dict[str, Member]:
        return self._read_roster().members if self._path.exists() else {}

    @contextmanager
    def create_invitation(self, site: str, address: str) -> Iterator[Invitation]:
        """Yield an invitation. If the block succeeds, it replaces any earlier one for `site`."""
        if not re.fullmatch(SITE_NAME_PATTERN, site):
            raise BadInputError(f"{site!r} cannot name a site. Use letters, digits, _, . and -.")
        host = _parse_host(address)
        key = ec.generate_private_key(ec.SECP384R1())
        public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        with self._edit_roster() as roster:
            private = _to_pem(key, PrivateFormat.OpenSSH)
            yield Invitation(site=site, address=address, authority=roster.authority, key=private)
            roster.members[site] = Member(host=host, public_key=public.decode())

    def revoke_invitation(self, site: str) -> None:
        if site not in (members := self.list_members()):
            raise BadInputError(f"No site {site!r} is invited.{format_list(sorted(members))}")
        with self._edit_roster() as roster:
            roster.members.pop(site, None)

    def create_server_certificate(self) -> bytes:
        """Return a new PEM key, and its certificate for every host name in the invitations."""
        roster = self._read_roster()
        key = ec.generate_private_key(ec.SECP384R1())
        signer = serialization.load_pem_private_key(roster.key.encode(), None)
        assert isinstance(signer, ec.EllipticCurvePrivateKey)
        names = x509.SubjectAlternativeName(
            map(_to_general_name, {member.host for member in roster.members.values()})
        )
        subject = x509.Name.from_rfc4514_string("CN=Inkproof coordinator")
        return (_to_pem(key) + _issue_certificate(subject, key, signer, names)).encode()

    @property
    def _path(self) -> Path:
        return self.directory / "roster.json"

    def _read_roster(self) -> RosterFile:
        return RosterFile.model_validate_json(self._path.read_bytes())

    @contextmanager
    def _edit_roster(self) -> Iterator[RosterFile]:
        self.directory.mkdir(mode=0o700, exist_ok=True)
        with filelock.FileLock(self.directory / "roster.lock", mode=0o600):
            roster = self._read_roster() if self._path.exists() else _create_roster()
            yield roster
            write_atomic(self._path, roster.model_dump_json(indent=1).encode())


def _create_roster() -> RosterFile:
    key = ec.generate_private_key(ec.SECP384R1())
    signing_only = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    extensions = x509.BasicConstraints(ca=True, path_length=0), signing_only
    return RosterFile(
        authority=_issue_certificate(_AUTHORITY, key, key, *extensions),
        key=_to_pem(key),
        members={},
    )


def _issue_certificate(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    *extensions: x509.ExtensionType,
) -> str:
    valid_from = datetime.now(UTC) - timedelta(days=1)
    builder = (
        x509.CertificateBuilder()
        .issuer_name(_AUTHORITY)
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(valid_from)
        .not_valid_after(valid_from + CERTIFICATE_LIFETIME)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=key is signer)
    return builder.sign(signer, hashes.SHA384()).public_bytes(Encoding.PEM).decode()


def _to_pem(
    key: ec.EllipticCurvePrivateKey, private_format: PrivateFormat = PrivateFormat.PKCS8
) -> str:
    return key.private_bytes(Encoding.PEM, private_format, NoEncryption()).decode()


def _parse_host(address: str) -> str:
    with suppress(ValueError):
        if re.fullmatch(ADDRESS_PATTERN, address) and (parts := urlsplit(f"//{address}")).port:
            return str(parts.hostname)
    raise BadInputError(f"--address takes HOST:PORT, such as fl.example.org:9092, not {address!r}.")


def _to_general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
