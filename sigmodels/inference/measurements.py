"""The error rates that are stored with a model."""

import re
from typing import Literal

import numpy as np
from pydantic import Field, TypeAdapter

from sigmodels.types import FloatArray, FrozenModel

MEASURED_FILE = "measured.json"


class Estimate(FrozenModel):
    """A point estimate and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_resamples(cls, value: float, resampled: FloatArray) -> "Estimate":
        low, high = np.percentile(resampled, [2.5, 97.5])
        return cls(value=value, low=min(low, value), high=max(high, value))

    def __format__(self, spec: str) -> str:
        """Format as "value (low to high)", with one more decimal if both ends would be equal."""
        spec = spec or ".1f"
        if self.low < self.high and f"{self.low:{spec}}" == f"{self.high:{spec}}":
            spec = re.sub(r"\d+(?=f)", lambda decimals: str(int(decimals[0]) + 1), spec)
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


class CopyRates(FrozenModel):
    """The percentages that the copy detector sends to review."""

    writers: int
    edited_percent: Estimate
    generated_percent: Estimate | None
    false_alarm_percent: Estimate

    def describe_rates(self) -> str:
        imitations = (
            f" and {self.generated_percent}% of the generator's imitations"
            if self.generated_percent
            else ""
        )
        return (
            f"On {self.writers} unseen writers the copy detector catches {self.edited_percent}% of "
            f"edited references{imitations}. It flags {self.false_alarm_percent}% of fresh "
            "genuine signatures."
        )


class MeasuredRates(FrozenModel):
    """Percentages on unseen writers, against skilled forgeries if they had any."""

    references: int
    writers: int
    forgeries: Literal["skilled", "random"]
    eer: Estimate
    false_accept: Estimate
    false_reject: Estimate
    review: Estimate
    copies: CopyRates | None = Field(default=None, exclude_if=lambda value: not value)


MEASUREMENTS = TypeAdapter(tuple[MeasuredRates, ...])
