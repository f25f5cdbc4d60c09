"""Registered models, their aliases and tags, in MLflow."""

import importlib.metadata
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from sigmodels.documents.reading import encode_png
from sigmodels.errors import BadInputError, InkproofError
from sigmodels.files import compute_checksums, compute_sha256
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.loader import load_model
from sigmodels.inference.measurements import MEASUREMENTS, MeasuredRates
from sigmodels.inference.model import VerificationModel
from sigmodels.registry.names import (
    BUNDLE_CHECKSUM_TAG,
    CHALLENGER,
    GENERATOR_MODEL_NAME,
    MEASURED_TAG,
    VERIFIER_MODEL_NAME,
    format_model_name,
    redact_credentials,
)
from sigmodels.synthetic.writers import render_signature
from sigmodels.telemetry import disable_telemetry

with disable_telemetry():
    import mlflow
    from mlflow.entities import Metric
    from mlflow.entities.model_registry import ModelVersion
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    mlflow.telemetry.set_telemetry_client()  # It drops a client that an earlier import created.

FILES_CHECKSUM_TAG = "inkproof.checksum"
GENERATOR_TAG = "generator"
MAX_DESCRIPTION_LENGTH = 5000
HEALTH_TIMEOUT_SECONDS = 5
_MODEL_SCRIPT = """\
import mlflow

from inkproof.mlflow_models import {class_name}

mlflow.models.set_model({class_name}())
"""


class Registry:
    """The model registry at `tracking_uri`. The model is the verifier unless `name` is given."""

    def __init__(self, tracking_uri: str) -> None:
        self.uri = tracking_uri
        self.client = mlflow.MlflowClient(tracking_uri, tracking_uri)

    def require_reachable(self) -> None:
        """Raise `InkproofError` if the server is down. MLflow's own calls retry for minutes."""
        if not self.uri.startswith(("http://", "https://")):
            return
        credentials = get_default_host_creds(self.uri)
        try:
            http_request(
                credentials, "/health", "GET", max_retries=1, timeout=HEALTH_TIMEOUT_SECONDS
            )
        except MlflowException as error:
            message = f"The model registry at {self.uri} is unreachable: {error}"
            raise InkproofError(redact_credentials(message)) from None

    def register_generator(self, directory: Path, run_id: str, example_writer: str) -> int:
        """Register the generator that is saved in `directory`, and return its version."""
        example_input = pd.DataFrame({"writer": [example_writer], "seed": [0]})
        example = example_input, pd.DataFrame({"png": [""]})
        return self._register_model(
            GENERATOR_MODEL_NAME, "GeneratorModel", directory, run_id, example
        )

    def register_verifier(
        self,
        directory: Path,
        run_id: str,
        measured: Sequence[MeasuredRates],
        tags: Mapping[str, str],
    ) -> int:
        """Register a bundle, and set no alias.

        Args:
            directory: The bundle's directory, which must be named `bundle`.
            run_id: The MLflow run that stores the files.
            measured: The bundle's error rates.
            tags: More tags for the version.

        Returns:
            The new version, or the existing one that has the same files.
        """
        example = _build_verifier_example()
        version = self._register_model(
            VERIFIER_MODEL_NAME, "VerifierModel", directory, run_id, example
        )
        rates = MEASUREMENTS.dump_json(tuple(measured)).decode()
        self.set_tags(version, {MEASURED_TAG: rates, **tags})
        self.tag_bundle_checksums()
        return version

    def register_challenger(
        self,
        directory: Path,
        run_id: str,
        measured: Sequence[MeasuredRates],
        tags: Mapping[str, str],
    ) -> int:
        """Call `register_verifier`, and give the version the alias `challenger`."""
        version = self.register_verifier(directory, run_id, measured, tags)
        self.set_alias(CHALLENGER, version)
        return version

    def tag_bundle_checksums(self) -> None:
        """Add the tag `bundle_checksum` to every readable version that lacks it."""
        for version, entry in self.list_versions().items():
            if BUNDLE_CHECKSUM_TAG not in entry.tags:
                with suppress(InkproofError):
                    checksum = compute_sha256(self.read_bundle(version).model_dump_json())
                    self.set_tags(version, {BUNDLE_CHECKSUM_TAG: checksum})

    def log_run(
        self, experiment: str, artifact_uri: str | None, metrics: Mapping[str, float], note: str
    ) -> str:
        """Log a finished run that belongs to no pipeline, and return its id."""
        if existing := self.client.get_experiment_by_name(experiment):
            experiment_id = existing.experiment_id
        else:
            experiment_id = self.client.create_experiment(experiment, artifact_uri)
        run = self.client.create_run(experiment_id, tags={"mlflow.note.content": note}).info
        entries = [Metric(key, float(value), run.start_time, 0) for key, value in metrics.items()]
        self.client.log_batch(run.run_id, entries)
        self.client.set_terminated(run.run_id)
        return run.run_id

    def add_version(self, name: str, source: str, run_id: str, tags: dict[str, str]) -> int:
        try:
            self.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        return int(self.client.create_model_version(name, source, run_id, tags).version)

    def list_versions(self, name: str = VERIFIER_MODEL_NAME) -> dict[int, ModelVersion]:
        """Return every version, the oldest first."""
        pages = [self.client.search_model_versions(f"name = '{name}'")]
        while token := pages[-1].token:
            pages.append(self.client.search_model_versions(f"name = '{name}'", page_token=token))
        return dict(sorted((int(entry.version), entry) for page in pages for entry in page))

    def get_version(self, version: int, name: str = VERIFIER_MODEL_NAME) -> ModelVersion:
        return self.client.get_model_version(name, str(version))

    def get_aliases(self) -> dict[str, int]:
        try:
            aliases = self.client.get_registered_model(VERIFIER_MODEL_NAME).aliases
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return {}
        return {alias: int(version) for alias, version in aliases.items()}

    def find_version(self, name: str) -> int | None:
        """Return the version with the alias or number `name`."""
        if not name.isdecimal():
            return self.get_aliases().get(name)
        return int(name) if int(name) in self.list_versions() else None

    def require_version(self, name: str) -> int:
        if (version := self.find_version(name)) is None:
            raise BadInputError(f"{name!r} is no version or alias. `models list` shows them.")
        return version

    def set_alias(self, alias: str, version: int) -> None:
        _upsert_row(
            self.client.set_registered_model_alias, VERIFIER_MODEL_NAME, alias, str(version)
        )

    def delete_alias(self, alias: str) -> None:
        self.client.delete_registered_model_alias(VERIFIER_MODEL_NAME, alias)

    def set_tags(self, version: int, tags: dict[str, str], name: str = VERIFIER_MODEL_NAME) -> None:
        for key, value in tags.items():
            _upsert_row(self.client.set_model_version_tag, name, str(version), key, value)

    def set_description(self, version: int, model_card: str) -> None:
        description = model_card[:MAX_DESCRIPTION_LENGTH]
        self.client.update_model_version(VERIFIER_MODEL_NAME, str(version), description)

    def get_measurements(self, version: int) -> tuple[MeasuredRates, ...]:
        return MEASUREMENTS.validate_json(self.get_version(version).tags.get(MEASURED_TAG, "[]"))

    def find_generator_version(self, version: int) -> int | None:
        """Return the generator that was trained with the verifier `version`, if it still exists."""
        verifier = self.get_version(version)
        tag = verifier.tags.get(GENERATOR_TAG)
        for candidate, generator in self.list_versions(GENERATOR_MODEL_NAME).items():
            if str(candidate) == tag or (not tag and generator.run_id == verifier.run_id):
                return candidate
        return None

    def download_version(
        self, version: int, destination: Path, name: str = VERIFIER_MODEL_NAME
    ) -> Path:
        """Download the registered directory to somewhere below `destination`, and return it."""
        path = "artifacts/bundle" if name == VERIFIER_MODEL_NAME else "artifacts/generator"
        try:
            repository = self._open_repository(str(self.get_version(version, name).source))
            return Path(repository.download_artifacts(path, destination))
        except (OSError, MlflowException) as error:
            message = f"The files of {name} version {version} cannot be downloaded: {error}"
            raise InkproofError(redact_credentials(message)) from None

    def read_bundle(self, version: int) -> Bundle:
        with TemporaryDirectory() as temporary:
            return Bundle.read(self.download_version(version, Path(temporary)))

    def load_model(self, version: int, alias: str | None = None) -> VerificationModel:
        with TemporaryDirectory() as temporary:
            directory = self.download_version(version, Path(temporary))
            try:
                model = load_model(directory, format_model_name(version, alias))
            except InkproofError as error:
                source = f"of {VERIFIER_MODEL_NAME} version {version}"
                raise InkproofError(str(error).replace(str(directory), source)) from error
        return replace(model, measured=self.get_measurements(version))

    def delete_version(self, version: int, name: str) -> None:
        source = str(self.get_version(version, name).source)
        self.client.delete_model_version(name, str(version))
        self.delete_artifacts(*source.rsplit("/", 1))

    def delete_artifacts(self, uri: str, path: str) -> None:
        with suppress(FileNotFoundError):
            self._open_repository(uri).delete_artifacts(path)

    def _open_repository(self, uri: str) -> Any:
        return get_artifact_repository(uri, tracking_uri=self.uri)

    def _register_model(
        self,
        name: str,
        class_name: str,
        directory: Path,
        run_id: str,
        example: tuple[pd.DataFrame, pd.DataFrame],
    ) -> int:
        """Register `directory` as a model from code, unless a version has the same files."""
        checksum = compute_sha256(repr(compute_checksums(directory)))
        condition = f"name = '{name}' and tag.`{FILES_CHECKSUM_TAG}` = '{checksum}'"
        if existing := self.client.search_model_versions(condition):
            return int(existing[0].version)
        with TemporaryDirectory() as temporary:
            script = Path(temporary, "model.py")
            script.write_text(_MODEL_SCRIPT.format(class_name=class_name), encoding="utf-8")
            mlflow.pyfunc.save_model(
                f"{temporary}/model",
                python_model=str(script),
                artifacts={"folder": str(directory)},
                signature=mlflow.models.infer_signature(*example),
                input_example=example[0],
                pip_requirements=[f"inkproof=={importlib.metadata.version('inkproof')}"],
            )
            self.client.log_artifacts(run_id, f"{temporary}/model", name)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{name}"
        return self.add_version(name, source, run_id, {FILES_CHECKSUM_TAG: checksum})


def _build_verifier_example() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return an input of synthetic signatures, and an output with the types of a decision."""
    questioned, *references = (
        b64encode(encode_png(render_signature(1, "genuine", index))).decode() for index in range(3)
    )
    output = {"verdict": "review", "log10_likelihood_ratio": 0.0, "references": 2}
    return (
        pd.DataFrame({"questioned": [questioned], "references": [references]}),
        pd.DataFrame([output | {"reasons": [""], "reason_codes": [""]}]),
    )


def _upsert_row(write: Callable[..., None], *arguments: str) -> None:
    """MLflow selects and then inserts, so the slower of two writers violates a unique key once."""
    try:
        write(*arguments)
    except MlflowException as error:
        if error.error_code != "BAD_REQUEST":  # MLflow's code for an IntegrityError.
            raise
        write(*arguments)
