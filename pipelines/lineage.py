"""The lineage index joined with ZenML's graph of runs, steps and artifacts."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from zenml.client import Client
from zenml.models import ArtifactVersionResponse, PipelineRunResponse, StepRunResponse
from zenml.utils.pagination_utils import depaginate

from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.lineage import ArtifactLineage, LineageIndex, get_artifact_key
from steps.materializers import VALUE_FILE

MODEL_VERSION_OUTPUT = "version"
"""The name of the output in which a step returns the verifier version that it registered."""


class Lineage:
    """All stored runs of the active stack, and the index entries of their artifacts.

    Attributes:
        runs: The pipeline runs, newest first.
        entries: The entry of each artifact that a step has returned, by artifact key.
        orphan_keys: Indexed artifacts that ZenML does not know, as their step was interrupted.
    """

    def __init__(self, blobs: BlobStore, dry_run: bool) -> None:
        """Load the index and backfill it. With `dry_run`, new entries are not stored.

        Earlier releases wrote no entries, and neither do ZenML's built-in materializers.
        """
        self.index = LineageIndex(blobs)
        self.runs = depaginate(Client().list_pipeline_runs, sort_by="desc:created")
        self.steps = [step for run in self.runs for step in run.steps.values()]
        stored_entries = self.index.load_entries()
        outputs = {
            get_artifact_key(artifact.uri): (name, artifact.uri)
            for step in self.steps
            for name, artifacts in step.outputs.items()
            for artifact in artifacts
        }
        self.orphan_keys = stored_entries.keys() - outputs.keys()
        self.entries: dict[str, ArtifactLineage] = {}
        for key, (name, uri) in outputs.items():
            if key in stored_entries:
                self.entries[key] = stored_entries[key]
            elif entry := _build_entry(name, BlobStore(uri)):
                self.entries[key] = entry
                if not dry_run:
                    self.index.save_entry(key, entry)

    def get_entries(self, steps: Iterable[StepRunResponse]) -> dict[str, ArtifactLineage]:
        """Return the entries of the outputs of `steps`, by artifact key."""
        keys = (key for step in steps for key in list_keys(step.outputs))
        return {key: self.entries[key] for key in keys if key in self.entries}

    def find_dependent_steps(
        self, run: PipelineRunResponse, affected_keys: Collection[str]
    ) -> list[StepRunResponse]:
        """Return the steps of `run` that read or wrote the data of some writers.

        Args:
            run: The pipeline run.
            affected_keys: The artifacts that list those writers. An artifact that lists only other
                writers is unaffected. One that lists none is affected if its step's inputs are.
        """
        producers = {key: step for step in run.steps.values() for key in list_keys(step.outputs)}

        @cache
        def is_affected(key: str) -> bool:
            if key in self.entries and self.entries[key].writers:
                return key in affected_keys
            return key in producers and any(map(is_affected, list_keys(producers[key].inputs)))

        return [
            step
            for step in run.steps.values()
            if any(map(is_affected, list_keys(step.inputs) + list_keys(step.outputs)))
        ]


def list_keys(artifacts: Mapping[str, Sequence[ArtifactVersionResponse]]) -> list[str]:
    """Return the artifact keys of a step's `inputs` or `outputs`."""
    return [get_artifact_key(artifact.uri) for group in artifacts.values() for artifact in group]


def _build_entry(output_name: str, artifact: BlobStore) -> ArtifactLineage | None:
    """Index a stored artifact, or return None if its files are deleted.

    ZenML's `load` would import the classes of an earlier release, and use the user's AWS account.
    """
    if not (names := artifact.list_sizes()):
        return None
    if output_name == MODEL_VERSION_OUTPUT:
        return ArtifactLineage(model_version=int(artifact["data.json"].read_required()))
    return ArtifactLineage.from_json(
        *(artifact[name].read_required() for name in names if name.endswith(VALUE_FILE))
    )
