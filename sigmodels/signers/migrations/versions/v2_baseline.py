"""The oldest released schema: signers, references, templates and decisions."""

revision = "2"
down_revision = None
