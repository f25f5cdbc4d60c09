"""Data sets: sources, layouts, manifests, validation and splits."""
