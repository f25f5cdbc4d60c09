"""Accuracy and speed on real data, each beside its baseline. Run one with `python -m`."""
