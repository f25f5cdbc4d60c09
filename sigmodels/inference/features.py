"""The matcher's frozen feature extractor, and the store through which matchers share its output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from sigmodels.files import compute_sha256
from sigmodels.inference.feature_types import LocalFeatures
from sigmodels.inference.matching import AlignedConstants, l2_normalize, select_ink_cells
from sigmodels.inference.onnx_encoder import OnnxEncoder
from sigmodels.types import FloatArray, ImageArray

DESCRIPTOR_SIZE = 128
MAX_STORED_IMAGES = 20_000
"""About 1 GB at the default number of cells."""
SHARD_SIZE = 1024


class FeatureStore:
    """Extracted features by image content, for matchers that share an encoder and a whitening.

    It is safe to share between threads. Once full, it computes further features on every request.
    """

    def __init__(self) -> None:
        self._features: dict[str, LocalFeatures] = {}

    def __len__(self) -> int:
        return len(self._features)

    def is_full(self) -> bool:
        """Return whether the store holds `MAX_STORED_IMAGES` entries."""
        return len(self) >= MAX_STORED_IMAGES

    def get_or_compute(self, key: str, compute: Callable[[], LocalFeatures]) -> LocalFeatures:
        """Return the features under `key`, calling `compute` if there are none."""
        features = self._features.get(key)
        if features is None:
            features = compute()
            if not self.is_full():
                self._features[key] = features
        return features

    def merge_entries(self, other: "FeatureStore") -> None:
        """Add all entries of `other` without copying their arrays, even beyond the limit."""
        self._features |= other._features

    def save(self, directory: Path) -> None:
        """Write the entries, which must have one shape, in shards of `SHARD_SIZE`."""
        keys = sorted(self._features)
        for start in range(0, len(keys), SHARD_SIZE):
            shard_keys = keys[start : start + SHARD_SIZE]
            shard = LocalFeatures.from_rows([self._features[key] for key in shard_keys])
            digests = np.array([list(bytes.fromhex(key)) for key in shard_keys], np.uint8)
            save_file({"keys": digests, **vars(shard)}, directory / f"{start}.safetensors")

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the shards that `save` wrote."""
        store = cls()
        for path in directory.glob("*.safetensors"):
            arrays = load_file(path)
            digests = arrays.pop("keys")
            shard = LocalFeatures(**arrays)
            for index, digest in enumerate(digests):
                store._features[digest.tobytes().hex()] = shard[index]
        return store


@dataclass(frozen=True)
class FeatureExtractor:
    """Converts a preprocessed image to whitened local descriptors.

    Attributes:
        encoder: The frozen convolutional network.
        whitening: The arrays `whitening_mean` (channels,) and `whitening` (channels, channels).
        constants: Supplies `cells`, `ink_gain` and `ink_power`.
        store: If given, features are read from it and added to it.
    """

    encoder: OnnxEncoder
    whitening: Mapping[str, FloatArray]
    constants: AlignedConstants
    store: FeatureStore | None = None

    def extract_features(
        self,
        image: ImageArray,
        transform: Callable[[ImageArray], ImageArray] = np.asarray,
        transform_name: str | None = None,
    ) -> LocalFeatures:
        """Return the float16 features of `transform(image)`.

        Args:
            image: Shape (height, width).
            transform: A deterministic augmentation. It does not run if the result is stored.
            transform_name: Identifies `transform` in the store.
        """

        def compute_features() -> LocalFeatures:
            raw = self.extract_raw_features(transform(image))
            centered = raw.descriptors - self.whitening["whitening_mean"]
            descriptors = l2_normalize(centered @ self.whitening["whitening"])
            return LocalFeatures(raw.positions, descriptors, raw.weights).quantize()

        if self.store is None:
            return compute_features()
        parameters = self.constants.cells, self.constants.ink_gain, self.constants.ink_power
        header = repr((image.shape, transform_name, *map(float, parameters))).encode()
        return self.store.get_or_compute(compute_sha256(header + image.tobytes()), compute_features)

    def extract_raw_features(self, image: ImageArray) -> LocalFeatures:
        """Return the features before whitening. The square root damps the strongest channels."""
        (feature_map,) = self.compute_feature_maps(image[None])
        cells = select_ink_cells(image, feature_map, self.constants.cells)
        weights = cells.weights**self.constants.ink_power
        descriptors = l2_normalize(np.sqrt(cells.descriptors))
        return LocalFeatures(cells.positions, descriptors, weights / (weights.sum() or 1))

    def compute_feature_maps(self, images: ImageArray) -> FloatArray:
        """Map (images, height, width) to (images, channels, height / 8, width / 8)."""
        scale = np.float32(self.constants.ink_gain / 255)
        return self.encoder.compute_feature_maps(images[:, None] * scale)
