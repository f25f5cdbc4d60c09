"""Validating signer ids and other identifiers, and resolving an id to the stored signer."""

import hashlib
import re
import unicodedata
from datetime import datetime
from typing import Any

import sqlalchemy as sql

from sigmodels.errors import BadInputError, format_list
from sigmodels.signers.schema import signers

MAX_ID_LENGTH = 1000
_PADDING = r"[\s\u200b\u200e\u200f\u2060\ufeff]"
"""White space, and the zero-width characters that come with pasted text."""
_NO_BREAK_SPACES = re.compile(r"[\xa0\u2007\u202f]")
_INVALID_CHARACTERS = re.compile(r"[\x00\ud800-\udfff]")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SELECT_SIGNER = sql.select(signers).where(signers.c.id == sql.bindparam("signer"))
_LOCK_SIGNER = _SELECT_SIGNER.with_for_update()


class UnknownSignerError(BadInputError):
    def __init__(self, signer: str, message: str | None = None) -> None:
        super().__init__(message or f"Nobody is enrolled as {signer!r}.")


def validate_signer_id(signer: str) -> str:
    """Return `signer` in Unicode NFC, and otherwise unchanged."""
    if not isinstance(signer, str) or not signer.strip() or len(signer) > MAX_ID_LENGTH:
        raise BadInputError(f"A signer's id must be text of 1 to {MAX_ID_LENGTH:,} characters.")
    if _INVALID_CHARACTERS.search(signer):
        raise BadInputError(f"The signer's id {signer!r} is not valid text.")
    return unicodedata.normalize("NFC", signer)


def normalize_id(text: str) -> str:
    """Trim padding, replace no-break spaces, and convert to Unicode NFC."""
    trimmed = re.sub(f"^{_PADDING}+|{_PADDING}+$", "", text)
    return unicodedata.normalize("NFC", _NO_BREAK_SPACES.sub(" ", trimmed))


def normalize_new_id(signer: str) -> str:
    """Return the id under which a new signer is stored."""
    normalized = validate_signer_id(normalize_id(validate_signer_id(signer)))
    if _CONTROL_CHARACTERS.search(normalized):
        raise BadInputError(f"The signer's id {signer!r} has a control character in it.")
    return normalized


def normalize_item_number(item: str | None) -> str | None:
    """Return the caller's number for a document, or None if it is blank."""
    if item is None:
        return None
    normalized = normalize_id(validate_text(item, "An item number", MAX_ID_LENGTH))
    if _CONTROL_CHARACTERS.search(normalized):
        raise BadInputError(f"An item number must be one line of text, not {item!r}.")
    return normalized or None


def validate_text(text: str, description: str, max_length: int) -> str:
    """Return `text` if both databases can store it. `description` names it in the error."""
    if not isinstance(text, str) or len(text) > max_length or _INVALID_CHARACTERS.search(text):
        raise BadInputError(f"{description} must be text of {max_length:,} characters at most.")
    return text


def compute_enrolment_key(signer: str, first_image: str, first_added: datetime) -> str:
    """Hash the id with the first reference, so that a backup of any version gives the same key."""
    return hashlib.sha256(f"{first_image} {first_added.isoformat()} {signer}".encode()).hexdigest()


def find_id_variants(connection: sql.Connection, signer: str) -> list[str]:
    """Return the stored ids that normalize like `signer`. The first release kept padding."""
    normalized = normalize_id(validate_signer_id(signer))
    longest_word = max(normalized.split(" "), key=len)
    candidates = connection.scalars(
        sql.select(signers.c.id).where(signers.c.id.contains(longest_word, autoescape=True))
    )
    return sorted(stored_id for stored_id in candidates if normalize_id(stored_id) == normalized)


def resolve_signer_id(connection: sql.Connection, signer: str) -> str:
    """Return `signer` if it is stored, or else the only stored id that differs by padding."""
    if exact_id := connection.scalar(_SELECT_SIGNER, {"signer": validate_signer_id(signer)}):
        return exact_id
    variants = find_id_variants(connection, signer)
    if len(variants) > 1:
        choices = format_list([repr(variant) for variant in variants])
        raise BadInputError(f"{signer!r} could mean several signers. Spell one exactly:{choices}")
    if not variants:
        raise UnknownSignerError(signer)
    return variants[0]


def read_enrolment_key(connection: sql.Connection, signer: str) -> str | None:
    """Return the key that `lock_signer` can later require of `signer`."""
    return connection.scalar(sql.select(signers.c.enrolment).where(signers.c.id == signer))


def lock_signer(
    connection: sql.Connection, signer: str, enrolment: str | None = None
) -> sql.Row[Any]:
    """Lock the row of `signer` until the transaction ends, and return it.

    Raises:
        UnknownSignerError: The signer is erased, or their key is no longer `enrolment`.
    """
    row = connection.execute(_LOCK_SIGNER, {"signer": signer}).first()
    if enrolment and (row is None or row.enrolment != enrolment):
        raise UnknownSignerError(
            signer, f"The signer {signer!r} was erased during this request. Nothing was stored."
        )
    if row is None:
        raise UnknownSignerError(signer)
    return row
