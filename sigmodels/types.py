"""The base class of settings and records, and array type aliases."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Label = Literal["genuine", "forged"]
ImageArray = NDArray[np.uint8]
FloatArray = NDArray[np.floating[Any]]
IndexArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


class FrozenModel(BaseModel):
    """An immutable, validated model that round-trips through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
