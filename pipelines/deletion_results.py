"""The results of pruning and erasure. The caller unpickles them without importing ZenML."""

from typing import Literal

from sigmodels.types import FrozenModel


class PruneResult(FrozenModel):
    """What pruning deleted."""

    runs: int
    """The number of old runs."""
    versions: tuple[int, ...]
    """The deleted verifier versions."""
    spared_versions: tuple[int, ...]
    """The retained verifier versions."""
    freed_bytes: int
    """The total size of the deleted files."""


class AffectedModel(FrozenModel):
    version: int
    aliases: tuple[str, ...]
    use: Literal["trained", "tuned"]


class WriterErasure(FrozenModel):
    """What was erased of one writer."""

    scans: int
    """The number of their scans."""
    generators: tuple[int, ...]
    """The deleted generator versions, each of which could imitate the writer."""
    models: tuple[AffectedModel, ...]
    """The verifiers that were trained or tuned on the writer. They are retained."""
    freed_bytes: int
    """The total size of the deleted files."""
