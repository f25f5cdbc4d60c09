"""Trials of the copy detector: copies and genuine repeats, matched to a writer's references."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np
import pandas as pd
from pydantic import Field

from sigmodels.data.manifest import Samples
from sigmodels.documents.sample import SignatureSample
from sigmodels.errors import UnusableImageError
from sigmodels.evaluation.metrics.intervals import Bootstrap
from sigmodels.imaging.strokes import Strokes
from sigmodels.inference.copies.detector import FEATURE_NAMES, CopyDetector, find_best_match
from sigmodels.inference.copies.fitting import EDITED_REPEAT, GENERATED, JOINED, REPEAT, CopyTrials
from sigmodels.inference.measurements import CopyRates, Estimate
from sigmodels.parallel import map_threaded
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.seeds import create_rng, derive_seed
from sigmodels.synthetic.edits import EDITS, apply_edit
from sigmodels.types import BoolArray, FrozenModel, ImageArray

REFERENCE_COUNT = 5
MAX_REPEATS = 12
IMITATION_COUNT = 4
Imitator = Callable[[Sequence[Strokes], int], Sequence[ImageArray]]
"""Generates the given number of scans that imitate the given signatures."""


class CopiesConfig(FrozenModel):
    writers: int = Field(40, ge=1)
    """The maximum number of writers whose references are copied, for fitting and for testing."""


class ImageSource(Protocol):
    def load_signature(self, image: str) -> ImageArray: ...

    def load_strokes(self, image: str) -> Strokes: ...


def generate_copies(
    writer: str,
    references: Sequence[SignatureSample],
    imitator: Imitator | None = None,
    fraction: float = 1,
) -> Iterator[tuple[str, SignatureSample]]:
    """Yield (kind, copy) for a random `fraction` of the kinds of edit, then the imitations."""
    rng = create_rng("edits", writer)
    crops = [reference.crop for reference in references]
    scans = []
    for kind in EDITS:
        first, *others = rng.permutation(len(crops))
        if (others or kind != JOINED) and (fraction == 1 or rng.random() < fraction):
            second = others[0] if others else first
            scans.append((kind, apply_edit(kind, crops[first], crops[second], rng)))
    if imitator:
        strokes = [reference.strokes for reference in references]
        scans += [(GENERATED, scan) for scan in imitator(strokes, IMITATION_COUNT)]
    for kind, scan in scans:
        with suppress(UnusableImageError):  # An edit can erase faint ink.
            yield kind, SignatureSample.from_crop(kind, scan)


def build_writer_trials(
    writer: str, genuine: Sequence[SignatureSample], imitator: Imitator | None
) -> CopyTrials:
    """Take the first of `genuine` as references, and match the rest and the copies to them."""
    count = min(REFERENCE_COUNT, max(1, len(genuine) - 2))
    references = genuine[:count]
    edited_repeats = generate_copies(writer, genuine[count : count + 2], fraction=0.5)
    queries = [
        *((REPEAT, sample) for sample in genuine[count:]),
        *((EDITED_REPEAT, sample) for _, sample in edited_repeats),
        (EDITED_REPEAT, SignatureSample.from_crop("mirrored", genuine[0].crop[:, ::-1].copy())),
        *generate_copies(writer, references, imitator),
    ]
    rows = [
        (writer, kind, *find_best_match(query.skeleton, references).features)
        for kind, query in queries
    ]
    return pd.DataFrame(rows, columns=["writer", "kind", *FEATURE_NAMES])


def load_genuine_samples(scans: Samples, source: ImageSource, writer: str) -> list[SignatureSample]:
    """Load a writer's genuine samples in a seeded order. Only those to be edited have a crop."""
    hashes = [s.image for s in scans.samples if (s.writer, s.label) == (writer, "genuine")]
    hashes = create_rng("copies", writer).permutation(hashes).tolist()
    blank = np.zeros((1, 1), np.uint8)
    samples = []
    for index, image in enumerate(hashes[: REFERENCE_COUNT + MAX_REPEATS]):
        crop = source.load_signature(image) if index < REFERENCE_COUNT + 2 else blank
        samples.append(SignatureSample(image, crop, source.load_strokes(image)))
    return samples


def build_copy_trials(
    scans: Samples,
    source: ImageSource,
    max_writers: int,
    imitator: Imitator | None = None,
    progress: ProgressCallback = ignore_progress,
) -> CopyTrials:
    """Build the trials of a seeded choice of the writers who have two genuine signatures.

    Args:
        scans: The data set.
        source: The store that holds its images.
        max_writers: The maximum number of writers.
        imitator: Adds generated imitations to the classical edits.
        progress: Called after each writer.
    """
    by_writer = scans.group_by_writer()
    eligible = [name for name, samples in by_writer.items() if samples.count_label("genuine") > 1]
    writers = sorted(eligible, key=derive_seed)[:max_writers]

    def build_trials(writer: str) -> CopyTrials:
        return build_writer_trials(writer, load_genuine_samples(scans, source, writer), imitator)

    return pd.concat(map_threaded(build_trials, writers, len(writers), progress), ignore_index=True)


def flag_trials(trials: CopyTrials, detector: CopyDetector) -> BoolArray:
    return detector.detect_copies(trials[list(FEATURE_NAMES)].to_numpy())


def bootstrap_trials(trials: CopyTrials, generated: bool = False) -> Bootstrap:
    """Resample the repeats against the edited copies, or against the imitations if `generated`."""
    copies = np.where((trials["kind"] == GENERATED) == generated, "copy", "other")
    kinds = np.where(trials["kind"].isin([REPEAT, EDITED_REPEAT]), trials["kind"], copies)
    return Bootstrap(trials.assign(kind=kinds, row=trials.index, score=0.0), "copy")


def compute_copy_rates(trials: CopyTrials, detector: CopyDetector) -> CopyRates:
    """Return the detection and false alarm rates of `detector`, with intervals over writers."""
    flags = flag_trials(trials, detector)

    def estimate_rate(generated: bool = False, genuine: bool = False) -> Estimate:
        bootstrap = bootstrap_trials(trials, generated)
        mask = bootstrap.genuine if genuine else bootstrap.forged
        return bootstrap.estimate_percent(flags[bootstrap.rows], mask)

    has_imitations = GENERATED in set(trials["kind"])
    return CopyRates(
        writers=trials["writer"].nunique(),
        edited_percent=estimate_rate(),
        generated_percent=estimate_rate(generated=True) if has_imitations else None,
        false_alarm_percent=estimate_rate(genuine=True),
    )
