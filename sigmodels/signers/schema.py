"""The current tables of the signers' database. Each change needs a revision in `migrations`."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql

SCHEMA_VERSION = 5

metadata = sql.MetaData()


def get_utc_now() -> datetime:
    """Return the current time as every `DateTime` column stores it: in UTC, with no zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def _create_signer_column(on_delete: str = "CASCADE", **options: Any) -> sql.Column[str]:
    return sql.Column("signer", sql.ForeignKey("signers.id", ondelete=on_delete), **options)


version = sql.Table("schema_version", metadata, sql.Column("version", sql.Integer, nullable=False))
settings = sql.Table(
    "settings",
    metadata,
    sql.Column("name", sql.Text, primary_key=True),
    sql.Column("value", sql.Double, nullable=False),
)
signers = sql.Table(
    "signers",
    metadata,
    sql.Column("id", sql.Text, primary_key=True),
    # The signer's random pseudonym in training data. It is set on first use.
    sql.Column("writer", sql.Text),
    # Distinguishes this enrolment from an earlier or later one with the same id.
    sql.Column("enrolment", sql.Text, index=True),
)
references = sql.Table(
    "signer_references",
    metadata,
    _create_signer_column(primary_key=True),
    sql.Column("number", sql.Integer, primary_key=True),
    sql.Column("name", sql.Text, nullable=False),
    sql.Column("added", sql.DateTime, nullable=False),
    sql.Column("retired", sql.DateTime),
    sql.Column("image", sql.Text),
    sql.Column("png", sql.LargeBinary, nullable=False),
    # Whether printed content was removed from the crop before it was stored.
    sql.Column("separated", sql.Boolean),
    # The kept signature that a reviewer made into this reference.
    sql.Column("decision", sql.Text),
    sql.Column("position", sql.Integer),
    # Whether a `forged` finding stands against it. A correction then restores it.
    sql.Column("disputed", sql.Boolean),
)
signer_changes = sql.Table(
    "signer_changes",
    metadata,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("time", sql.DateTime, nullable=False),
    sql.Column("actor", sql.Text, nullable=False),
    sql.Column("action", sql.Text, nullable=False),
    _create_signer_column("SET NULL", index=True),
    sql.Column("reference", sql.Integer, nullable=False),
)
templates = sql.Table(
    "templates",
    metadata,
    _create_signer_column(primary_key=True),
    sql.Column("basis", sql.Text, nullable=False),
    sql.Column("content", sql.LargeBinary, nullable=False),
)
decisions = sql.Table(
    "decisions",
    metadata,
    sql.Column("id", sql.Text, primary_key=True),
    sql.Column("time", sql.DateTime, nullable=False, index=True),
    _create_signer_column("SET NULL"),
    sql.Column("caller", sql.Text, nullable=False),
    sql.Column("questioned_image", sql.Text, nullable=False),
    sql.Column("reference_images", sql.JSON, nullable=False),
    sql.Column("score", sql.Double),
    sql.Column("log10_likelihood_ratio", sql.Double),
    sql.Column("accept_above", sql.Double),
    sql.Column("reject_below", sql.Double),
    sql.Column("verdict", sql.Text, nullable=False),
    sql.Column("model", sql.Text, nullable=False),
    sql.Column("bundle_checksum", sql.Text, nullable=False),
    sql.Column("item", sql.Text, index=True),
    sql.Column("document", sql.Text, index=True),
    sql.Column("page", sql.Integer),
    sql.Column("box", sql.JSON(none_as_null=True)),
    sql.Column("reasons", sql.JSON(none_as_null=True)),
    sql.Column("retry_of", sql.Text, index=True),
    sql.Column("bitonal", sql.Boolean),
    # Whether the deciding signature is trainable: no copy, and without quality flags.
    sql.Column("instructive", sql.Boolean),
    # The probability with which it was queued, if it was.
    sql.Column("chance", sql.Double),
    sql.Column("waiting", sql.Boolean),
    sql.Column("outcome", sql.Text),
    sql.Column("reason_codes", sql.JSON(none_as_null=True)),
    sql.Column("reference_count", sql.Integer),
    sql.Column("by_evidence", sql.Boolean),
    # A list of `records.SignatureRecord`, in the order of detection.
    sql.Column("signatures", sql.JSON(none_as_null=True)),
    # A hash of the inputs that a retry must share with this decision.
    sql.Column("retry_key", sql.Text),
    sql.Index("decisions_by_signer", "signer", "time"),
    sql.Index("decisions_by_verdict", "verdict", "time"),
    sql.Index("decisions_waiting", "waiting", "time"),
)
kept_signatures = sql.Table(
    "kept_signatures",
    metadata,
    sql.Column("decision", sql.ForeignKey("decisions.id"), primary_key=True),
    # 0 is the deciding signature, or the image of a page that has no signature.
    sql.Column("position", sql.Integer, primary_key=True),
    _create_signer_column(nullable=False, index=True),
    sql.Column("kept_since", sql.DateTime, index=True),
    sql.Column("document", sql.Text, nullable=False),
    sql.Column("forged", sql.Boolean, nullable=False, default=False),
    # Zero bytes long for a row that is not in the copy index.
    sql.Column("fingerprint", sql.LargeBinary, nullable=False),
    sql.Column("page", sql.Integer, nullable=False),
    sql.Column("box", sql.JSON, nullable=False),
    # The serialized skeleton. Zero bytes long for the image of a page.
    sql.Column("shape", sql.LargeBinary, nullable=False),
    sql.Column("png", sql.LargeBinary),
)
outcomes = sql.Table(
    "outcomes",
    metadata,
    sql.Column("decision", sql.ForeignKey("decisions.id"), primary_key=True),
    sql.Column("number", sql.Integer, primary_key=True),
    sql.Column("time", sql.DateTime, nullable=False, index=True),
    sql.Column("reviewer", sql.Text, nullable=False),
    sql.Column("outcome", sql.Text, nullable=False),
    sql.Column("note", sql.Text, nullable=False),
    # The kept signature that the finding is about.
    sql.Column("position", sql.Integer, nullable=False, server_default="0"),
)
unreadable_files = sql.Table(
    "unreadable_files", metadata, sql.Column("time", sql.DateTime, nullable=False, index=True)
)
training_copies = sql.Table(
    "training_copies",
    metadata,
    sql.Column("writer", sql.Text, primary_key=True),
    sql.Column("stack", sql.Text, primary_key=True),
)
erasures = sql.Table(
    "erasures",
    metadata,
    # Erased from this database, and still present in the stacks of `training_copies`.
    sql.Column("writer", sql.Text, primary_key=True),
    sql.Column("images", sql.JSON, nullable=False),
)
# Tombstones. Restoring a backup of any version leaves this table in place, so it has no foreign
# key and belongs to no revision.
erased_signers = sql.Table(
    "erased_signers",
    metadata,
    sql.Column("enrolment", sql.Text, primary_key=True),
    sql.Column("time", sql.DateTime, nullable=False),
    sql.Column("actor", sql.Text, nullable=False),
)
