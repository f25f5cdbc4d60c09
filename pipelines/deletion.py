"""Deletion of stored files, for pruning and erasure."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from pathlib import PurePosixPath

from mlflow.entities import FileInfo
from zenml.client import Client
from zenml.enums import ExecutionStatus
from zenml.models import PipelineRunResponse, StepRunResponse

from pipelines.lineage import Lineage, list_keys
from sigmodels.registry.model_store import ModelStore
from sigmodels.registry.names import GENERATOR_MODEL_NAME, VERIFIER_MODEL_NAME
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.data_import import SHARED_MANIFESTS
from sigmodels.storage.workspace import Workspace


class FileDeleter:
    """Deletes files from a stack and sums their sizes. With `dry_run` it only sums."""

    def __init__(self, model_store: ModelStore, workspace: Workspace, dry_run: bool) -> None:
        self.freed_bytes = 0
        self._model_store = model_store
        self._registry = model_store.registry
        self._artifacts = BlobStore(model_store.artifacts_uri)
        self._workspace = workspace
        self._dry_run = dry_run

    def delete_blobs(self, directory: str, retained_stems: Collection[str] = ()) -> None:
        """Delete the blobs under `directory`, except those whose stem is in `retained_stems`."""
        self._delete_directory(self._model_store.blobs, directory, retained_stems)

    def delete_images(self, retained_images: Collection[str]) -> None:
        """Delete all images and their strokes, except the hashes in `retained_images`."""
        for directory in "images", "strokes":
            self.delete_blobs(directory, retained_images)

    def delete_outputs(self, steps: Collection[StepRunResponse]) -> None:
        """Expire the cache entries of `steps`, and then delete their artifacts."""
        for step in steps:
            if not self._dry_run and step.status == ExecutionStatus.COMPLETED:
                Client().update_step_run(step.id, cache_expires_at=datetime.now(UTC))
        for key in {key for step in steps for key in list_keys(step.outputs)}:
            self._delete_directory(self._artifacts, key)

    def delete_orphans(self, lineage: Lineage) -> None:
        """Delete the artifacts of interrupted steps, and the manifests of submitted runs."""
        self.delete_blobs(SHARED_MANIFESTS)
        for key in lineage.orphan_keys:
            self._delete_directory(self._artifacts, key)
        self.delete_entries(lineage, lineage.orphan_keys)

    def delete_entries(self, lineage: Lineage, keys: Iterable[str]) -> None:
        """Remove `keys` from the lineage index."""
        if not self._dry_run:
            for key in keys:
                lineage.index.delete_entry(key)

    def delete_logged_files(self, run_id: str, retained_names: Collection[str] = ()) -> None:
        """Delete an MLflow run's files, except `retained_names` and registered models."""
        client = self._registry.client
        for file in client.list_artifacts(run_id):
            if file.path not in {VERIFIER_MODEL_NAME, GENERATOR_MODEL_NAME, *retained_names}:
                self.freed_bytes += self._compute_size(run_id, file)
                if not self._dry_run:
                    uri = client.get_run(run_id).info.artifact_uri
                    self._registry.delete_artifacts(uri, file.path)

    def delete_version(self, version: int, model_name: str) -> None:
        """Delete a registered model version with its files."""
        run_id = str(self._registry.get_version(version, model_name).run_id)
        self.freed_bytes += self._compute_size(run_id, FileInfo(model_name, True, None))
        if not self._dry_run:
            self._registry.delete_version(version, model_name)

    def delete_report(self, run: PipelineRunResponse) -> None:
        """Delete the workspace's copy of the report, which cluster runs have too."""
        if not self._dry_run:
            (self._workspace.reports / f"{run.name}.html").unlink(missing_ok=True)

    def _delete_directory(
        self, blobs: BlobStore, directory: str, retained_stems: Collection[str] = ()
    ) -> None:
        for name, size in blobs.list_sizes(directory).items():
            if PurePosixPath(name).stem not in retained_stems:
                self.freed_bytes += size
                if not self._dry_run:
                    blobs[name].delete()

    def _compute_size(self, run_id: str, file: FileInfo) -> int:
        if not file.is_dir:
            return file.file_size or 0
        children = self._registry.client.list_artifacts(run_id, file.path)
        return sum(self._compute_size(run_id, child) for child in children)
