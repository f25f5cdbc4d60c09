"""Enrolled signers, the decisions on them, and the database that holds both."""
