"""Checks on real and generated data: shortcuts, drift, quality and misuse."""
