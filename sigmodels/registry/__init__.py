"""Model versions in MLflow: lookup, promotion and rollback."""
