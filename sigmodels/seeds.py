"""Keyed random number generators, which do not depend on execution order."""

import hashlib

import numpy as np


def derive_seed(*keys: object) -> int:
    """Return a 63-bit seed that depends only on the string form of `keys`."""
    digest = hashlib.sha256("\0".join(map(str, keys)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def create_rng(*keys: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*keys))
