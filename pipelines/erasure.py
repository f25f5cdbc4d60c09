"""Erasure of one person's training data from a stack."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from zenml.client import Client
from zenml.models import ExceptionInfo, PipelineRunUpdate, StepRunResponse, StepRunUpdate

from pipelines.deletion import FileDeleter
from pipelines.deletion_results import AffectedModel, WriterErasure
from pipelines.lineage import Lineage
from sigmodels.data.identity import (
    Person,
    UnknownWriterError,
    find_person,
    is_same_person,
    resolve_people,
)
from sigmodels.data.sources import ENROLLED
from sigmodels.data.splits import SplitLedger
from sigmodels.diffusion.generator import METADATA_FILE
from sigmodels.files import compute_sha256
from sigmodels.inference.bundle import Bundle
from sigmodels.registry.model_store import ModelStore
from sigmodels.registry.names import GENERATOR_MODEL_NAME
from sigmodels.registry.training_record import TrainingRecord
from sigmodels.storage.erased_writers import ErasedWriters
from sigmodels.storage.workspace import Workspace
from steps.tracking import TrackedRun, delete_error_tags, find_pipeline_run, get_step_run_id

_CONFIG_FILE = "config.yaml"
_WRITERS_FILE = "writers.json"
"""Maps names to ledger ids. It is redacted, not deleted, as the other writers still need it."""


class Eraser:
    """A snapshot of the active stack's lineage, valid for one erasure.

    The index is redacted last, so repeating an interrupted erasure completes it.
    """

    def __init__(
        self, model_store: ModelStore, workspace: Workspace, dry_run: bool = False
    ) -> None:
        self._blobs = blobs = model_store.blobs
        self._model_store = model_store
        self._workspace = workspace
        self._dry_run = dry_run
        self._deleter = FileDeleter(model_store, workspace, dry_run)
        self._lineage = Lineage(blobs, dry_run)
        self._ledger = SplitLedger.model_validate_json(blobs["ledger.json"].read() or "{}")
        self._records = {
            int(Path(name).stem): TrainingRecord.model_validate_json(blobs[name].read_required())
            for name in blobs.list_sizes("versions")
        }
        listings = [
            (f"the run {run.name}", entry.samples)
            for run in self._lineage.runs
            for entry in self._lineage.get_entries(run.steps.values()).values()
            if entry.is_source
        ]
        for version, record in self._records.items():
            listings.append((f"the data of version {version}", record.data.samples))
        self._people = resolve_people(listings, self._ledger)

    def erase_writer(self, writer: str) -> WriterErasure:
        """Erase the person whom `writer` identifies: a name, a ledger id or an image key."""
        return self._erase_person(find_person(writer, self._people))

    def erase_signer(self, writer: str, images: Collection[str]) -> WriterErasure:
        """Erase a removed signer, given their `writer` name in `enrolled` and their `images`."""
        name = f"{ENROLLED}/{writer}"
        try:
            return self.erase_writer(name)
        except UnknownWriterError:  # Their images were imported, but no run has listed them.
            stored_images = {Path(path).stem for path in self._blobs.list_sizes("images")}
            return self._erase_person(Person(stored_images.intersection(images)))

    def reapply_erasures(self) -> None:
        """Erase everyone on the stack's blocklist whom a restored backup has brought back."""
        erased = ErasedWriters.load(self._blobs)
        merged = Person(set(erased.images))
        for person in self._people:
            shared_count = len(person.images & erased.images)
            is_same_name = bool(person.hashed_names & erased.names)
            if is_same_person(shared_count, len(person.images), is_same_name):
                merged.images |= person.images
                merged.hashed_names |= person.hashed_names
                merged.ids |= person.ids
        self._erase_person(merged)

    def _erase_person(self, person: Person) -> WriterErasure:
        lineage = self._lineage
        blocklist = ErasedWriters(images=person.images, names=person.hashed_names)
        if not self._dry_run:
            blocklist.merge_into(self._blobs)

        writers_by_key = self._find_writers(person, blocklist)
        redacted_entries = {
            key: entry.exclude_person(writers_by_key[key], person.images)
            for key, entry in lineage.entries.items()
        }
        affected_keys = {
            key for key, entry in lineage.entries.items() if entry != redacted_entries[key]
        }
        retained_images = set(self._ledger.id_by_image)
        for entry in redacted_entries.values():
            retained_images |= entry.images
        for record in self._records.values():
            retained_images.update(record.data.list_image_hashes())
            retained_images.update(record.holdout.scans.list_image_hashes())
        self._deleter.delete_images(retained_images - person.images)
        self._deleter.delete_orphans(lineage)
        self._erase_from_runs(affected_keys, writers_by_key)
        generators = self._find_generators(person)
        for version in generators:
            self._deleter.delete_version(version, GENERATOR_MODEL_NAME)
        models = tuple(self._find_verifiers(person))

        if not self._dry_run:
            self._clear_error_messages()
            self._redact_training_records()
            # Sources come last: a repeated erasure identifies the person through them.
            for key in sorted(affected_keys, key=lambda key: lineage.entries[key].is_source):
                lineage.index.save_entry(key, redacted_entries[key])
        return WriterErasure(
            scans=len(person.images),
            generators=generators,
            models=models,
            freed_bytes=self._deleter.freed_bytes,
        )

    def _find_writers(self, person: Person, blocklist: ErasedWriters) -> dict[str, set[str]]:
        """Return the names and ids that denote `person` in each artifact.

        In a run that did not read their images, the same name or id denotes a namesake.
        """
        writers_by_key = defaultdict[str, set[str]](set)
        for run in self._lineage.runs:
            entries = self._lineage.get_entries(run.steps.values())
            writers = set[str]()
            for entry in entries.values():
                if entry.is_source:
                    writers |= blocklist.find_writers(entry.samples)
                    writers.update(
                        writer
                        for writer in entry.writers - {row.writer for row in entry.samples}
                        if compute_sha256(writer) in person.hashed_names
                    )
            if writers:
                for key in entries:
                    writers_by_key[key] |= writers | person.ids
        return writers_by_key

    def _erase_from_runs(self, affected_keys: set[str], writers: dict[str, set[str]]) -> None:
        """Delete the outputs, checkpoints and logged files of the steps that used the person."""
        affected_steps: list[StepRunResponse] = []
        logged_runs = defaultdict[str | None, set[str]](set)
        for run in self._lineage.runs:
            for step in run.steps.values():
                if not step.inputs and not step.status.is_successful:  # Its lineage is unknown.
                    logged_runs.setdefault(get_step_run_id(step), set())
            if not (steps := self._lineage.find_dependent_steps(run, affected_keys)):
                continue
            affected_steps += steps
            run_ids = set(map(get_step_run_id, steps))
            if parent := find_pipeline_run(run.id):
                # Nested runs that no step refers to are the earlier attempts of retried steps.
                attempts = {child.id for child in parent.list_children()}
                run_ids |= {parent.id} | (attempts - set(map(get_step_run_id, run.steps.values())))
            names = set().union(*(writers[key] for key in self._lineage.get_entries(steps)))
            for run_id in run_ids:
                logged_runs[run_id] |= names
            self._deleter.delete_report(run)

        for run_id, names in logged_runs.items():
            if run_id:
                self._deleter.delete_logged_files(run_id, {_CONFIG_FILE, _WRITERS_FILE})
                if not self._dry_run:
                    self._redact_writers_file(run_id, names)
        step_ids = {step.original_step_run_id or step.id for step in affected_steps}
        self._deleter.delete_outputs([step for step in self._lineage.steps if step.id in step_ids])
        checkpoints = {Path(name).stem for name in self._blobs.list_sizes("checkpoints")}
        cache_keys = {step.cache_key for step in affected_steps}
        self._deleter.delete_blobs("checkpoints", checkpoints - cache_keys)

    def _redact_writers_file(self, run_id: str, names: set[str]) -> None:
        client = self._model_store.registry.client
        if any(file.path == _WRITERS_FILE for file in client.list_artifacts(run_id)):
            with TemporaryDirectory() as directory:
                path = Path(client.download_artifacts(run_id, _WRITERS_FILE, directory))
                writers = json.loads(path.read_bytes())
            retained = {name: value for name, value in writers.items() if name not in names}
            content = json.dumps(retained, indent=1, ensure_ascii=False)
            TrackedRun(run_id).log_file(_WRITERS_FILE, content)

    def _redact_training_records(self) -> None:
        for version in self._records:
            if record := TrainingRecord.load(self._blobs, version):  # Omits erased writers.
                writers = {sample.writer for sample in record.holdout.scans.samples}
                datasets = {
                    writer: dataset
                    for writer, dataset in record.holdout.datasets.items()
                    if writer in writers
                }
                holdout = record.holdout.model_copy(update={"datasets": datasets})
                record.model_copy(update={"holdout": holdout}).save(self._blobs, version)

    def _clear_error_messages(self) -> None:
        """Clear the error messages of all runs: they name files, and have no lineage."""
        delete_error_tags()
        store = Client().zen_store
        cleared = ExceptionInfo(traceback="")
        for step in self._lineage.steps:
            if step.exception_info and step.exception_info.traceback:
                store.update_run_step(step.id, StepRunUpdate(exception_info=cleared))
        for run in self._lineage.runs:
            if run.exception_info and run.exception_info.traceback:
                store.update_run(run.id, PipelineRunUpdate(exception_info=cleared))
        (self._workspace.logs / "failure.log").unlink(missing_ok=True)
        if workspace := self._model_store.workspace:
            workspace.schedule_log.unlink(missing_ok=True)
            for path in workspace.mlflow / "mlflow.db", *workspace.zenml.rglob("zenml.db"):
                with closing(sqlite3.connect(path, timeout=60)) as database:
                    database.execute("VACUUM")  # Deleted text stays in free pages otherwise.
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _find_generators(self, person: Person) -> list[int]:
        registry = self._model_store.registry
        versions = []
        for version in registry.list_versions(GENERATOR_MODEL_NAME):
            with TemporaryDirectory() as directory:
                path = registry.download_version(version, Path(directory), GENERATOR_MODEL_NAME)
                writers = json.loads((path / METADATA_FILE).read_bytes())["writers"]
            if person.ids.intersection(writers):
                versions.append(version)
        return versions

    def _find_verifiers(self, person: Person) -> Iterator[AffectedModel]:
        registry = self._model_store.registry
        short_hashes = set(map(Bundle.shorten_hash, person.images))
        versions_by_alias = registry.get_aliases()
        for version in registry.list_versions():
            bundle = registry.read_bundle(version)
            aliases = [alias for alias, target in versions_by_alias.items() if target == version]
            if any(map(short_hashes.intersection, bundle.trained_on.values())):
                yield AffectedModel(version=version, aliases=aliases, use="trained")
            elif any(map(short_hashes.intersection, bundle.tuned_on.values())):
                yield AffectedModel(version=version, aliases=aliases, use="tuned")
