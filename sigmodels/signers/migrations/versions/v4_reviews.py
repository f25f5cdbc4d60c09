"""Add the review queue, kept signatures, findings and pending erasures."""

import sqlalchemy as sql
from alembic import op

revision = "4"
down_revision = "2"


def upgrade() -> None:
    op.add_column("signers", sql.Column("writer", sql.Text))
    op.add_column("signer_references", sql.Column("separated", sql.Boolean))
    op.add_column("signer_references", sql.Column("decision", sql.Text))
    for names, column_type in (
        (("item", "document", "retry_of", "outcome"), sql.Text()),
        (("page",), sql.Integer()),
        (("box", "reasons"), sql.JSON()),
        (("bitonal", "instructive", "waiting"), sql.Boolean()),
        (("chance",), sql.Double()),
    ):
        for name in names:
            op.add_column("decisions", sql.Column(name, column_type))
    op.drop_index("ix_decisions_signer", if_exists=True)
    for name in "time", "item", "document", "retry_of":
        op.create_index(f"ix_decisions_{name}", "decisions", [name], if_not_exists=True)
    op.create_index("decisions_by_signer", "decisions", ["signer", "time"])
    op.create_index("decisions_by_verdict", "decisions", ["verdict", "time"])
    op.create_index("decisions_waiting", "decisions", ["waiting", "time"])
    op.create_table(
        "settings",
        sql.Column("name", sql.Text, primary_key=True),
        sql.Column("value", sql.Double, nullable=False),
    )
    signer_key = sql.ForeignKey("signers.id", ondelete="CASCADE")
    op.create_table(
        "kept_signatures",
        sql.Column("decision", sql.Text, sql.ForeignKey("decisions.id"), primary_key=True),
        sql.Column("position", sql.Integer, primary_key=True),
        sql.Column("signer", sql.Text, signer_key, nullable=False, index=True),
        sql.Column("kept_since", sql.DateTime, index=True),
        sql.Column("document", sql.Text, nullable=False),
        sql.Column("forged", sql.Boolean, nullable=False),
        sql.Column("fingerprint", sql.LargeBinary, nullable=False),
        sql.Column("page", sql.Integer, nullable=False),
        sql.Column("box", sql.JSON, nullable=False),
        sql.Column("shape", sql.LargeBinary, nullable=False),
        sql.Column("png", sql.LargeBinary),
    )
    op.create_table(
        "outcomes",
        sql.Column("decision", sql.Text, sql.ForeignKey("decisions.id"), primary_key=True),
        sql.Column("number", sql.Integer, primary_key=True),
        sql.Column("time", sql.DateTime, nullable=False, index=True),
        sql.Column("reviewer", sql.Text, nullable=False),
        sql.Column("outcome", sql.Text, nullable=False),
        sql.Column("note", sql.Text, nullable=False),
    )
    op.create_table(
        "unreadable_files", sql.Column("time", sql.DateTime, nullable=False, index=True)
    )
    op.create_table(
        "erasures",
        sql.Column("writer", sql.Text, primary_key=True),
        sql.Column("images", sql.JSON, nullable=False),
    )
    op.execute(
        "UPDATE decisions SET waiting = true, chance = 1 "
        "WHERE verdict = 'review' AND signer IS NOT NULL"
    )
    # Version 2 kept the image hashes and scores of erased signers.
    op.execute(
        "UPDATE decisions SET questioned_image = '', reference_images = '[]', score = NULL "
        "WHERE signer IS NULL"
    )
