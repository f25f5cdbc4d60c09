"""Augmentation sets: planning the samples, and rendering them like preprocessed real ones."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from sigmodels.data.manifest import Samples
from sigmodels.diffusion.conditions import MAX_CONDITION_REFERENCES
from sigmodels.diffusion.config import REALISTIC_GENERATION, DiffusionConfig, GenerationConfig
from sigmodels.diffusion.deformation import build_deformation
from sigmodels.diffusion.generator import Generator
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.imaging.strokes import Strokes
from sigmodels.parallel import map_threaded
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.seeds import create_rng, derive_seed
from sigmodels.types import ImageArray, Label

MAX_LENGTH_PX, PEN_PX = 448, 2.5


class SampleRequest(NamedTuple):
    writer: str
    label: Label
    seed: int
    references: tuple[str, ...]
    """Image hashes. The first is the anchor, whose strokes are deformed."""


def uses_deformations(diffusion: DiffusionConfig, config: GenerationConfig) -> bool:
    """Return whether samples deform real strokes, which needs a reference-conditioned U-Net."""
    is_supported = diffusion.unet.supports_unknown_writers and diffusion.canvas.kind == "strokes"
    return is_supported and config.use == "deformations"


def plan_requests(
    scans: Samples, config: GenerationConfig, seed: int, deformations: bool
) -> list[SampleRequest]:
    """Allocate samples to writers round-robin, up to `config.per_writer` and `config.total`.

    Args:
        scans: The real training signatures.
        config: The limits on the number of samples.
        seed: The base of each sample's seed.
        deformations: Whether samples deform real signatures. If so, each is deformed at most once,
            and forgeries as often as genuine ones, so that generation artefacts leak no label.

    Returns:
        The requests, grouped by writer.
    """
    writers = scans.group_by_writer()
    slots = []
    for writer, samples in writers.items():
        if genuine_count := samples.count_label("genuine"):
            limit = min(config.per_writer, genuine_count) if deformations else config.per_writer
            slots += [(index, derive_seed(seed, writer), writer) for index in range(limit)]
    counts = Counter(writer for _, _, writer in sorted(slots)[: config.total])
    requests = []
    for writer, count in sorted(counts.items()):
        genuine, forged = (
            [sample.image for sample in writers[writer].samples if sample.label == label]
            for label in ("genuine", "forged")
        )
        for index in range(count):
            requests.append(build_request(writer, "genuine", genuine, index, seed))
        if deformations:  # Each forgery is its own condition, because forgers differ.
            for index, image in enumerate(forged[: round(len(forged) * count / len(genuine))]):
                requests.append(build_request(writer, "forged", [image], index, seed))
    return requests


def build_request(
    writer: str, label: Label, references: Sequence[str], index: int, seed: int
) -> SampleRequest:
    """Return a writer's request number `index`. The anchor cycles through `references`."""
    sample_seed = derive_seed(seed, writer, label, index)
    others = list(references)
    anchor = others.pop(index % len(others))
    create_rng(sample_seed).shuffle(others)
    condition = anchor, *others[: MAX_CONDITION_REFERENCES - 1]
    return SampleRequest(writer, label, sample_seed, condition)


def generate_images(
    generator: Generator,
    requests: Sequence[SampleRequest],
    load_strokes: Callable[[str], Strokes],
    preprocessing: PreprocessingConfig,
    config: GenerationConfig,
    progress: ProgressCallback = ignore_progress,
) -> ImageArray:
    """Generate one image for each request.

    Args:
        generator: The trained DDPM.
        requests: The writer, seed and references of each image.
        load_strokes: Returns the strokes of a reference, given its hash.
        preprocessing: The size and style of the output.
        config: The sampler and deformation settings.
        progress: Called after each batch.

    Returns:
        Light-on-dark images of shape (requests, H, W).
    """
    canvas = generator.config.canvas
    load_strokes = lru_cache(1024)(load_strokes)
    render_reference = lru_cache(1024)(lambda image: canvas.render_strokes(load_strokes(image)))

    def deform_anchor(pair: tuple[SampleRequest, ImageArray]) -> ImageArray:
        request, sample = pair
        anchor = request.references[0]
        deformation = build_deformation(render_reference(anchor), sample, config)
        return preprocessing.render_strokes(load_strokes(anchor), deformation)

    images: list[ImageArray] = []
    for start in range(0, len(requests), config.batch):
        batch = requests[start : start + config.batch]
        seeds = [request.seed for request in batch]
        if uses_deformations(generator.config, config):
            references = [np.stack([*map(render_reference, item.references)]) for item in batch]
            samples = generator.sample_from_references(references, seeds, config.sampler_steps)
            images += map_threaded(deform_anchor, zip(batch, samples, strict=True), len(batch))
        else:
            samples = generator.sample([item.writer for item in batch], seeds, config.sampler_steps)
            images.extend(preprocessing.rerender_images(samples, canvas))
        progress(len(images), len(requests))
    return np.stack(images)


def generate_imitations(
    generator: Generator,
    references: Sequence[Strokes],
    count: int,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    kind: Literal["strokes", "outline"] = "strokes",
) -> list[tuple[int, ImageArray]]:
    """Generate realistic scans of one person's signature, in the references' aspect ratio.

    Args:
        generator: The trained DDPM.
        references: The person's traced signatures.
        count: The number of scans.
        seed: The base of each scan's seed.
        progress: Called after each batch.
        kind: `outline` deforms the reference's own ink, which is the stronger attack.

    Returns:
        The seed and the dark-on-light image, shape (H, W), of each scan.
    """
    strokes = {str(index): item.with_scan_orientation() for index, item in enumerate(references)}
    requests = [build_request("", "genuine", [*strokes], index, seed) for index in range(count)]
    width, height = np.mean([reference.extent for reference in strokes.values()], axis=0)
    scale = MAX_LENGTH_PX / max(width, height) / 16
    rows, columns = (16 * max(1, round(scale * length)) for length in (height, width))
    preprocessing = PreprocessingConfig(kind=kind, height=rows, width=columns, pen_px=PEN_PX)
    images = generate_images(
        generator, requests, strokes.__getitem__, preprocessing, REALISTIC_GENERATION, progress
    )
    return [(request.seed, 255 - image) for request, image in zip(requests, images, strict=True)]
