"""Verification runtime: from a bundle and signatures to a verdict, without PyTorch."""
