"""Fitting likelihood ratios and thresholds to scores."""
