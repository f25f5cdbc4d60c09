"""Exporting a model as a directory that verifies with no registry and no PyTorch."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.numpy

from sigmodels.errors import BadInputError
from sigmodels.files import WEIGHTS_FILE, compute_checksums
from sigmodels.inference.measurements import MEASURED_FILE, MEASUREMENTS
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.onnx_encoder import ENCODER_FILE
from sigmodels.inference.starter import load_imagenet_encoder, load_starter_bundle, load_whitening
from sigmodels.inference.verifier_spec import VerifierSpec
from sigmodels.registry.lookup import ModelLocation, load_located_model, locate_model
from sigmodels.registry.model_store import ModelStore
from sigmodels.reports.model_card import render_model_card
from sigmodels.verifiers.matcher.config import MatcherConfig

CARD_FILE = "model_card.md"


def export_bundle(name: str | None, model_store: ModelStore, directory: Path) -> str:
    """Write the model `name` to `directory` atomically, and return the model's display name."""
    require_empty_directory(directory)
    location = locate_model(name, model_store)
    model_card = None
    if isinstance(location, int):
        name = str(location)  # An alias may move, so the export is named by its version.
        model_card = model_store.registry.get_version(location).description
    model = load_located_model(location, name, model_store)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with copy_bundle_temporarily(location, model_store, directory.parent) as staged:
        write_measurements_and_card(staged, model, model_card)
        staged.replace(directory)
    return model.name


def require_empty_directory(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise BadInputError(f"{directory} is not an empty directory.")


@contextmanager
def copy_bundle_temporarily(
    location: ModelLocation, model_store: ModelStore, parent: Path | None = None
) -> Iterator[Path]:
    """Yield a copy of the bundle at `location`, in a temporary directory below `parent`."""
    with TemporaryDirectory(prefix=".draft-", dir=parent) as temporary:
        staged = Path(temporary, "bundle")
        if isinstance(location, int):
            staged = model_store.registry.download_version(location, Path(temporary))
        elif location:
            shutil.copytree(location, staged)
        else:
            _write_starter(staged)
        yield staged


def write_measurements_and_card(
    directory: Path, model: VerificationModel, model_card: str | None = None
) -> None:
    """Write the error rates and the model card, which a registry would otherwise hold."""
    (directory / MEASURED_FILE).write_bytes(MEASUREMENTS.dump_json(model.measured, indent=1))
    model_card = model_card or render_model_card(model.name, model.bundle, model.measured, None)
    (directory / CARD_FILE).write_text(model_card, encoding="utf-8")


def _write_starter(directory: Path) -> None:
    VerifierSpec(kind="matcher", config=MatcherConfig(steps=0).model_dump()).write(directory)
    (directory / ENCODER_FILE).write_bytes(load_imagenet_encoder().content)
    (directory / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(load_whitening()))
    bundle = load_starter_bundle().model_copy(update={"checksums": compute_checksums(directory)})
    bundle.write(directory)
