"""Trainable verifiers, and the variants of the training set that a run compares."""
