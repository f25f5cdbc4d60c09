"""Generating synthetic signatures from a person's references."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import Field

from inkproof.api.client import Client
from inkproof.api.inputs import ImageLike, PathLike, to_reference_documents
from inkproof.api.output_files import write_output_file
from sigmodels.diffusion.conditions import MAX_CONDITION_REFERENCES
from sigmodels.diffusion.config import REALISTIC_GENERATION
from sigmodels.diffusion.generation import generate_imitations, uses_deformations
from sigmodels.diffusion.generator import Generator
from sigmodels.documents.reading import SYNTHETIC_METADATA_KEY, encode_png
from sigmodels.errors import BadInputError
from sigmodels.inference.copies.detector import load_starter_detector
from sigmodels.registry.model_store import ModelStore
from sigmodels.registry.names import CHAMPION, GENERATOR_MODEL_NAME
from sigmodels.training.loop import resolve_device
from sigmodels.training.tensors import move_to_device
from sigmodels.types import FrozenModel
from steps.progress import track_progress

MAX_SAMPLES = 5000


class GeneratedFiles(FrozenModel):
    """The samples that were generated."""

    files: list[Path]
    """The PNG files."""
    references: int
    """The number of distinct references that they were generated from."""
    generator: int
    """The generator's version."""
    notes: list[str] = Field(exclude=True)


def generate(
    client: Client,
    references: ImageLike | Iterable[ImageLike],
    out: PathLike,
    *,
    count: int = 8,
    seed: int = 0,
    generator: int | None = None,
) -> GeneratedFiles:
    """Generate samples that resemble the references. Each file is marked as synthetic.

    Args:
        references: 1 to 12 signatures of one person.
        out: The directory for the PNG files.
        count: The number of samples, up to 5,000.
        seed: The random seed.
        generator: The generator's version. Default: the champion's, or the newest.
    """
    documents = to_reference_documents(references)
    if not 1 <= len(documents) <= MAX_CONDITION_REFERENCES:
        raise BadInputError(
            f"Give 1 to {MAX_CONDITION_REFERENCES} references, not {len(documents)}."
        )
    if not 1 <= count <= MAX_SAMPLES:
        raise BadInputError(f"The count must be from 1 to {MAX_SAMPLES:,}, not {count}.")
    paths = [Path(out, f"sample-{seed}-{number:04}.png") for number in range(1, count + 1)]
    if existing_path := next(filter(Path.exists, paths), None):
        raise BadInputError(f"{existing_path} exists. Choose another directory or another seed.")
    samples = [document.require_single_signature() for document in documents]
    samples, duplicates = load_starter_detector().deduplicate(samples)
    notes = [f"{name} is {original} again, and counts once." for name, original in duplicates]
    version, network = _load_generator(generator, client.model_store)
    with track_progress("Generating signatures") as progress:
        strokes = [sample.strokes for sample in samples]
        imitations = generate_imitations(network, strokes, count, seed, progress)
    for path, (sample_seed, image) in zip(paths, imitations, strict=True):
        metadata = {SYNTHETIC_METADATA_KEY: "true", "seed": str(sample_seed)}
        write_output_file(path, encode_png(image, metadata), inputs=())
    return GeneratedFiles(files=paths, references=len(samples), generator=version, notes=notes)


def _load_generator(version: int | None, model_store: ModelStore) -> tuple[int, Generator]:
    versions = model_store.has_runs() and model_store.registry.list_versions(GENERATOR_MODEL_NAME)
    if not versions:
        raise BadInputError("There is no generator yet. `inkproof train` makes one.")
    registry = model_store.registry
    if version is None:
        champion = registry.find_version(CHAMPION)
        version = (champion and registry.find_generator_version(champion)) or max(versions)
    if version not in versions:
        raise BadInputError(f"There is no generator version {version}. There are: {[*versions]}.")
    with TemporaryDirectory() as temporary_directory:
        generator = Generator.load(
            registry.download_version(version, Path(temporary_directory), GENERATOR_MODEL_NAME)
        )
    if not uses_deformations(generator.config, REALISTIC_GENERATION):
        raise BadInputError(
            f"Generator version {version} knows only its training writers. Train again, with the "
            "cpu or the gpu preset."
        )
    move_to_device(generator, resolve_device("auto"))
    return version, generator
