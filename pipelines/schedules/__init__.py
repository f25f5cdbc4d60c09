"""Scheduled retraining and monitoring."""
