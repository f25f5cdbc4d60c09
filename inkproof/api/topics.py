"""The modules that implement the client's methods. Each is imported on first use."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inkproof.api import (  # noqa: F401
        batch,
        calibration,
        detection,
        erasure,
        evaluation,
        federation,
        generation,
        monitoring,
        pruning,
        registry,
        reproduction,
        reviews,
        schedules,
        signers,
        stacks,
        training,
        verification,
    )
else:

    def __getattr__(name: str) -> ModuleType:
        if name.startswith("_") or not find_spec(f"inkproof.api.{name}"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"inkproof.api.{name}")
