"""Measurement of models and data, and the selection of models by those measurements."""
