"""Trains the default verifier, whose runtime is `sigmodels.inference.matcher`."""
