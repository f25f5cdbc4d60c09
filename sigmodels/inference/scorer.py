"""The interface through which verification and evaluation use a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sigmodels.inference.feature_types import (
    AlignableFeatures,
    Embeddings,
    Features,
    LocalFeatures,
)
from sigmodels.inference.matching import AlignedConstants, TwoViewConstants
from sigmodels.parallel import map_threaded
from sigmodels.types import FloatArray, ImageArray

IMAGES_PER_TASK = 32
FEATURE_TYPES = {
    frozenset(field.name for field in fields(feature_type)): feature_type
    for feature_type in (AlignableFeatures, LocalFeatures, Embeddings)
}


class Template(NamedTuple):
    """One signer's encoded references, and the pairwise costs between them."""

    features: Features
    reference_costs: FloatArray

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return contiguous arrays by name, with the features quantized."""
        features = vars(self.features.quantize())
        arrays = {f"features.{name}": array for name, array in features.items()}
        arrays["reference_costs"] = self.reference_costs
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Invert `to_arrays`, ignoring other keys."""
        features = {
            name.removeprefix("features."): array
            for name, array in arrays.items()
            if name.startswith("features.")
        }
        return cls(FEATURE_TYPES[frozenset(features)](**features), arrays["reference_costs"])


class Scorer(ABC):
    """Scores questioned signatures against a signer's references.

    Scoring has three stages, so that a set of trials encodes each image once and compares each
    pair once.
    """

    constants: AlignedConstants | TwoViewConstants | None = None
    """A matcher's hyperparameters, which its bundle records."""

    @abstractmethod
    def encode(self, images: ImageArray) -> Features:
        """Encode preprocessed images of shape (images, height, width)."""

    @abstractmethod
    def compare(self, references: Any, questioned: Any) -> FloatArray:
        """Compare two outputs of `encode`. The costs have shape (references, questioned, ...)."""

    @abstractmethod
    def pool(self, costs: FloatArray, reference_costs: FloatArray) -> FloatArray:
        """Pool the outputs of `compare` over the references.

        Args:
            costs: Shape (references, questioned, ...).
            reference_costs: Shape (references, references, ...).

        Returns:
            Shape (questioned,). A higher score means more likely genuine.
        """

    @abstractmethod
    def compute_score_map(self, reference: ImageArray, questioned: ImageArray) -> FloatArray:
        """Return the score of each region of `questioned`, of shape (rows, columns)."""

    def compute_distances(self, costs: FloatArray) -> FloatArray | None:
        """Return the shape distances (references, questioned), or None if the model has none."""
        return None

    def encode_parallel(self, images: ImageArray) -> Features:
        """Encode many images on all cores, into one preallocated batch."""
        features = self.encode(images[:1])[np.zeros(len(images), int)]

        def encode_batch(start: int) -> None:
            batch = slice(start, start + IMAGES_PER_TASK)
            for name, array in vars(self.encode(images[batch])).items():
                getattr(features, name)[batch] = array

        starts = range(0, len(images), IMAGES_PER_TASK)
        list(map_threaded(encode_batch, starts, len(starts)))
        return features

    def create_template(self, references: Features) -> Template:
        """Compare the encoded `references` with each other."""
        return Template(references, self.compare(references, references))

    def score(self, template: Template, questioned: Features) -> FloatArray:
        """Return one score per questioned image."""
        return self.pool(self.compare(template.features, questioned), template.reference_costs)
