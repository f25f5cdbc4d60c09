"""The matcher's settings. This module does not import PyTorch."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from sigmodels.inference.matching import AlignedConstants
from sigmodels.types import FrozenModel


class MatcherConfig(FrozenModel):
    kind: Literal["matcher"] = "matcher"
    """The kind of network."""
    steps: int = Field(400, ge=0)
    """The number of optimizer steps. With 0, the matcher scores as the starter does."""
    hidden: tuple[PositiveInt, ...] = ()
    """The width of each hidden layer of the projection head. With none, the head is linear."""
    head_share: float = Field(1, ge=0, le=1)
    """The maximum weight of the trained head in the score. Cross-fitting may select less."""
    folds: int = Field(4, ge=2)
    """The number of writer-disjoint folds for cross-fitting."""
    batch_writers: int = Field(4, ge=2)
    """The number of writers per batch."""
    batch_per_writer: int = Field(4, ge=2)
    """The number of genuine signatures, and of forgeries, per writer in a batch."""
    learning_rate: PositiveFloat = 3e-4
    """The peak learning rate."""
    weight_decay: float = Field(0.05, ge=0)
    """AdamW's weight decay."""
    bitonal_share: float = Field(0.25, ge=0, le=1)
    """The probability that a training image is replaced by its bitonal version."""
    cells: PositiveInt = 192
    """The number of local descriptors per image, from the grid cells with the most ink."""
    stiffness: float = Field(0.015, ge=0)
    """The spatial weight: the cost per unit of squared distance between two matched cells."""

    @property
    def constants(self) -> AlignedConstants:
        """The runtime constants for these settings."""
        head_share = self.head_share if self.steps else 0
        return AlignedConstants(cells=self.cells, stiffness=self.stiffness, head_share=head_share)

    def to_baseline(self) -> "MatcherConfig":
        """Return the untrained matcher's settings, without those that only affect the head."""
        return MatcherConfig(steps=0, folds=self.folds, cells=self.cells, stiffness=self.stiffness)
