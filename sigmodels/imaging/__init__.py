"""Preprocessing a signature crop into the image that a model receives, without PyTorch."""
