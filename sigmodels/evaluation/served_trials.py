"""Trials with every check that `verify` applies, so that their verdicts are the served ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Samples
from sigmodels.documents.document import read_signed_page
from sigmodels.documents.reading import compute_pixel_hash
from sigmodels.documents.regions import Region
from sigmodels.evaluation.metrics.trials import (
    DRAWS,
    Scores,
    TrialSet,
    build_trial_table,
    group_trial_sets,
    sample_trial_sets,
)
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.checks import Checker
from sigmodels.inference.copies.detector import PairCache
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.quality import TracedSignature
from sigmodels.inference.reasons import Flag, ReasonCode
from sigmodels.parallel import map_threaded
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.types import FloatArray, ImageArray


class TrialImages(Protocol):
    """Signatures by their pixel hashes."""

    def preprocess_image(self, image: str, preprocessing: PreprocessingConfig, /) -> ImageArray: ...

    def load_traced(self, image: str, /) -> TracedSignature: ...


class InMemoryImages:
    """`TrialImages` for files that are read once and not stored."""

    def __init__(self, models: Sequence[VerificationModel]) -> None:
        self._preprocessings = {model.bundle.preprocessing for model in models}
        self._images: dict[tuple[str, PreprocessingConfig], ImageArray] = {}
        self._traces: dict[str, Mapping[str, np.ndarray]] = {}

    def read_file(self, content: bytes, region: Region) -> str:
        """Read the one signature in a file, and return the pixel hash of its page."""
        page, sample = read_signed_page(content, region)
        image = compute_pixel_hash(page)
        self._traces[image] = TracedSignature.from_sample(sample).to_arrays()
        for preprocessing in self._preprocessings:
            self._images[image, preprocessing] = sample.render_image(preprocessing)
        return image

    def preprocess_image(self, image: str, preprocessing: PreprocessingConfig) -> ImageArray:
        return self._images[image, preprocessing]

    def load_traced(self, image: str) -> TracedSignature:
        return TracedSignature.from_arrays(self._traces[image])


class _StrokeChecks(NamedTuple):
    """The results of the checks on one trial set that do not depend on the verifier."""

    used_indices: list[int]
    """The references that give evidence, as indices into the set's references."""
    codes: list[frozenset[ReasonCode]]
    """The flags of each questioned signature, including those on the references."""


def build_dataset(
    samples: Samples, images: TrialImages, preprocessing: PreprocessingConfig
) -> ImageDataset:
    """Preprocess the images of `samples`."""
    hashes = samples.list_image_hashes()
    pixels = map_threaded(lambda h: images.preprocess_image(h, preprocessing), hashes, len(hashes))
    return ImageDataset.from_samples(samples, np.array(list(pixels)))


def run_served_trials(
    models: Sequence[VerificationModel],
    samples: Samples,
    images: TrialImages,
    counts: Sequence[int],
    repeats: int = DRAWS,
    progress: ProgressCallback = ignore_progress,
) -> list[Scores]:
    """Score and check the same trials with each model.

    The copy check registers each pair of signatures once, for all trials and all models.

    Args:
        models: The models to compare.
        samples: The labelled scans.
        images: Gives each scan's preprocessed image, and its strokes and quality.
        counts: The numbers of references.
        repeats: How often each writer's references are sampled.
        progress: Called after each writer, in the checks and again for each model.

    Returns:
        A table of raw scores for each model, to pass to `decide_trials`. Its further columns are
        `flags` (a frozenset of codes), `reference_rows`, and the number of `used_references`.
    """
    get_dataset = cache(partial(build_dataset, samples, images))
    hashes = samples.list_image_hashes()
    first_dataset = get_dataset(models[0].bundle.preprocessing)
    trial_sets = list(sample_trial_sets(first_dataset, counts, repeats))
    groups = group_trial_sets(trial_sets)
    checkers = [model.checker for model in models]

    def check_writer(writer_sets: list[TrialSet]) -> dict[TrialSet, dict[int, _StrokeChecks]]:
        load_row = cache(lambda row: replace(images.load_traced(hashes[row]), name=str(row)))
        pair_cache = PairCache()
        return {
            trial_set: {
                index: _check_strokes(checkers[index], trial_set, load_row, pair_cache)
                for index in set(map(checkers.index, checkers))
            }
            for trial_set in writer_sets
        }

    def report_progress(stage: int, done: int, total: int) -> None:
        progress(stage * total + done, (len(models) + 1) * total)

    checks: dict[TrialSet, dict[int, _StrokeChecks]] = {}
    for part in map_threaded(check_writer, groups, len(groups), partial(report_progress, 0)):
        checks |= part
    tables = []
    for stage, model in enumerate(models, 1):
        index = checkers.index(model.checker)
        model_checks = {trial_set: results[index] for trial_set, results in checks.items()}
        tables.append(
            build_trial_table(
                model.verifier,
                get_dataset(model.bundle.preprocessing),
                trial_sets,
                partial(_score_trial_set, model, model_checks),
                partial(report_progress, stage),
            )
        )
    return tables


def _check_strokes(
    checker: Checker,
    trial_set: TrialSet,
    load_row: Callable[[int], TracedSignature],
    pair_cache: PairCache,
) -> _StrokeChecks:
    references = [load_row(row) for row in trial_set.references.tolist()]
    used, reference_flags = checker.filter_references(references, pair_cache)
    names = [reference.name for reference in references]
    codes = []
    for row in trial_set.rows.tolist():
        flags, _ = checker.check_signature(load_row(row), references, pair_cache)
        codes.append(_add_codes(frozenset(), [*reference_flags, *flags]))
    return _StrokeChecks([names.index(reference.name) for reference in used], codes)


def _score_trial_set(
    model: VerificationModel,
    checks: Mapping[TrialSet, _StrokeChecks],
    trial_set: TrialSet,
    costs: FloatArray,
    reference_costs: FloatArray,
) -> dict[str, list[Any]]:
    used_indices, stroke_codes = checks[trial_set]
    checker = model.checker
    costs = costs[used_indices]
    reference_costs = reference_costs[used_indices][:, used_indices]
    reference_flags, outliers = checker.check_reference_distances(
        list(map(str, used_indices)), model.compute_distances(reference_costs, reference_costs)
    )
    distances = model.compute_distances(costs, reference_costs)
    return {
        "score": model.verifier.pool(costs, reference_costs).tolist(),
        "flags": [
            _add_codes(codes, reference_flags + checker.check_nearest_reference(column, outliers))
            for codes, column in zip(stroke_codes, distances.T, strict=True)
        ],
        "reference_rows": [tuple(trial_set.references.tolist())] * len(stroke_codes),
        "used_references": [len(used_indices)] * len(stroke_codes),
    }


def _add_codes(codes: frozenset[ReasonCode], flags: Sequence[Flag]) -> frozenset[ReasonCode]:
    return _intern_codes(codes.union(flag.code for flag in flags))


@cache
def _intern_codes(codes: frozenset[ReasonCode]) -> frozenset[ReasonCode]:
    """Return one shared object for equal sets, since a table may have millions of trials."""
    return codes
