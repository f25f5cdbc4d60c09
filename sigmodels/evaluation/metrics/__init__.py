"""Trials, error rates and their intervals."""
