"""The locations of a stack's model registry and image storage."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sigmodels.registry.names import HISTORY_MODEL_NAME
from sigmodels.storage.workspace import Workspace

if TYPE_CHECKING:
    from sigmodels.registry.client import Registry
    from sigmodels.storage.blobs import BlobStore


@dataclass(frozen=True)
class ModelStore:
    tracking_uri: str
    artifacts_uri: str
    workspace: Workspace | None = None
    """Set only for the local stack."""

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> "ModelStore":
        return cls(workspace.tracking_uri, str(workspace.artifacts), workspace)

    def has_runs(self) -> bool:
        return self.workspace is None or self.workspace.has_runs()

    @cached_property
    def registry(self) -> "Registry":
        from sigmodels.registry.client import Registry  # MLflow is slow to import.

        if self.workspace:
            self.workspace.check()
        return Registry(self.tracking_uri)

    @cached_property
    def blobs(self) -> "BlobStore":
        from sigmodels.storage.blobs import BlobStore

        return BlobStore(f"{self.artifacts_uri}/inkproof")

    def mark_champion_exists(self) -> None:
        if self.workspace and not self.workspace.champion_marker.exists():
            self.workspace.champion_marker.touch()

    def is_rolled_back_to_starter(self) -> bool:
        if not self.has_runs():
            return False
        from sigmodels.registry.champion_history import ChampionHistory

        return ChampionHistory(self.registry).ends_with_starter()

    def had_champion(self) -> bool:
        if self.workspace and self.workspace.champion_marker.exists():
            return True
        return self.has_runs() and bool(self.registry.list_versions(HISTORY_MODEL_NAME))
