"""A cache of each signer's prepared references, which all replicas share."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import sqlalchemy as sql

from sigmodels.files import compute_sha256
from sigmodels.imaging.strokes import TRACER_VERSION
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.references import FORMAT_VERSION, PreparedReferences
from sigmodels.signers.database import Database
from sigmodels.signers.ids import lock_signer
from sigmodels.signers.schema import templates
from sigmodels.signers.store import StoredReferences, read_reference_rows

SOFTWARE_VERSIONS = FORMAT_VERSION, TRACER_VERSION, version("inkproof")
"""A template is recomputed when any of these changes."""
_IS_SIGNER = templates.c.signer == sql.bindparam("signer")
_SELECT_TEMPLATE = sql.select(templates.c.content).where(
    _IS_SIGNER, templates.c.basis == sql.bindparam("basis")
)


class SignerTemplate(NamedTuple):
    references: PreparedReferences
    images: dict[int, str]
    """The pixel hash of each active reference, by its number."""
    basis: str
    """A hash of the references, the model and the software versions."""


def load_template(
    database: Database, model: VerificationModel, signer: str, enrolment: str | None = None
) -> SignerTemplate:
    """Return the references of `signer` as `model` needs them, computing them on a cache miss.

    Raises:
        UnknownSignerError: The signer's key is no longer `enrolment` when the template is stored.
    """

    def compute_key(rows: Sequence[sql.Row[Any]]) -> dict[str, str]:
        state = [(row.number, row.name, row.image, bool(row.retired)) for row in rows]
        return {
            "signer": signer,
            "basis": compute_sha256(repr([SOFTWARE_VERSIONS, model.checksum, state])),
        }

    with database.connect() as connection:
        rows = read_reference_rows(connection, signer)
        content = connection.scalar(_SELECT_TEMPLATE, compute_key(rows))
        if content is None:
            rows = read_reference_rows(connection, signer, with_images=True)
    key = compute_key(rows)
    if content is None:
        prepared = model.prepare_references(*StoredReferences.from_rows(rows))
        with database.transaction() as connection:
            lock_signer(connection, signer, enrolment)
            connection.execute(templates.delete().where(_IS_SIGNER), {"signer": signer})
            connection.execute(templates.insert(), {**key, "content": prepared.to_bytes()})
    else:
        prepared = PreparedReferences.from_bytes(content)
    images = {row.number: row.image for row in rows if not row.retired}
    return SignerTemplate(prepared, images, key["basis"])
