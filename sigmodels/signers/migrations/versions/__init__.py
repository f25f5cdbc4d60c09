"""One revision for each released schema version."""
