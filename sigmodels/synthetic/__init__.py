"""Synthetic writers and documents, rendered from a kinematic model of handwriting."""
