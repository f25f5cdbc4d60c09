"""Add reason codes, per-signature findings, enrolment keys, and the logs of changes and stacks."""

import sqlalchemy as sql
from alembic import op

from sigmodels.signers.ids import compute_enrolment_key

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.add_column("signers", sql.Column("enrolment", sql.Text, index=True))
    op.add_column("signer_references", sql.Column("position", sql.Integer))
    op.add_column("signer_references", sql.Column("disputed", sql.Boolean))
    op.add_column("decisions", sql.Column("reason_codes", sql.JSON))
    op.add_column("decisions", sql.Column("reference_count", sql.Integer))
    op.add_column("decisions", sql.Column("by_evidence", sql.Boolean))
    op.add_column("decisions", sql.Column("signatures", sql.JSON))
    op.add_column("decisions", sql.Column("retry_key", sql.Text))
    op.add_column(
        "outcomes", sql.Column("position", sql.Integer, nullable=False, server_default="0")
    )
    signer_key = sql.ForeignKey("signers.id", ondelete="SET NULL")
    op.create_table(
        "signer_changes",
        sql.Column("id", sql.Integer, primary_key=True),
        sql.Column("time", sql.DateTime, nullable=False),
        sql.Column("actor", sql.Text, nullable=False),
        sql.Column("action", sql.Text, nullable=False),
        sql.Column("signer", sql.Text, signer_key, index=True),
        sql.Column("reference", sql.Integer, nullable=False),
    )
    op.create_table(
        "training_copies",
        sql.Column("writer", sql.Text, primary_key=True),
        sql.Column("stack", sql.Text, primary_key=True),
    )
    op.execute(
        "INSERT INTO training_copies SELECT writer, 'unknown' FROM signers "
        "WHERE writer IS NOT NULL UNION SELECT writer, 'unknown' FROM erasures"
    )
    op.execute("UPDATE signer_references SET position = 0 WHERE decision IS NOT NULL")
    op.execute(
        "UPDATE signer_references SET disputed = true WHERE retired IS NOT NULL AND EXISTS ("
        "SELECT 1 FROM decisions JOIN outcomes ON outcomes.decision = decisions.id "
        "WHERE decisions.signer = signer_references.signer AND decisions.outcome = 'forged' "
        "AND outcomes.outcome = 'forged' AND outcomes.time <= signer_references.retired "
        "AND (decisions.id = signer_references.decision "
        "OR decisions.instructive AND decisions.questioned_image = signer_references.image))"
    )
    # In these reviews, version 4 kept the accepted signature in place of the doubtful one, so
    # their findings are not about the stored crop.
    op.execute(
        "UPDATE decisions SET instructive = false WHERE verdict = 'review' "
        "AND CAST(reasons AS TEXT) LIKE '%is accepted, but the one at%'"
    )
    connection = op.get_bind()
    query = sql.text("SELECT signer, image, added FROM signer_references WHERE number = 1")
    for signer, image, added in connection.execute(query.columns(added=sql.DateTime)).all():
        connection.execute(
            sql.text("UPDATE signers SET enrolment = :enrolment WHERE id = :signer"),
            {"signer": signer, "enrolment": compute_enrolment_key(signer, image, added)},
        )
