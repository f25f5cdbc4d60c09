"""Hong, Chang and Cha: a DDPM whose samples are added to a pair classifier's training set."""

from itertools import combinations, product

import numpy as np
import torch
from skimage.metrics import structural_similarity

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Samples
from sigmodels.data.pairs import Pairs
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.measurements import Estimate
from sigmodels.papers.protocols import (
    PaperProtocol,
    SamplesByWriter,
    require_sample_counts,
    select_writers,
    split_by_label,
)
from sigmodels.papers.results import Metrics, Results, build_published_table
from sigmodels.seeds import create_rng
from sigmodels.training.tensors import to_image_tensor
from sigmodels.types import FloatArray, IndexArray
from sigmodels.verifiers.wavelet import CHC

REAL = "Real"
AUXILIARY = "Generated, with the auxiliary loss"
PLAIN = "Generated, without it"
IMPOSTOR_REFERENCE = "Real, given a stranger's reference"
METRICS = "accuracy", "precision", "recall", "eer"
TABLE_4 = build_published_table(
    METRICS,
    {
        REAL: (94.26, 96.15, 92.2, 5.7),
        AUXILIARY: (94.87, 95.54, 94.14, 5.18),
        PLAIN: (92.2, 93.08, 91.18, 7.49),
    },
)
SIMILARITY_METRICS = "most_ssim", "least_ssim", "ssim", "rmse"
FORGED = "Forged"
TABLE_2 = build_published_table(
    SIMILARITY_METRICS,
    {
        FORGED: (0.9976, 0.9749, 0.9915, 0.1658),
        f"{FORGED}: the best writer": (0.9976, 0.99, 0.9955, 0.1427),
        AUXILIARY: (0.9999, 0.8486, 0.9806, 0.1819),
        f"{AUXILIARY}: the best writer": (0.9999, 0.9899, 0.9965, 0.1219),
        PLAIN: (0.9967, 0.8459, 0.9722, 0.2059),
        f"{PLAIN}: the best writer": (0.9967, 0.9839, 0.9921, 0.1563),
    },
)
TABLE_3 = build_published_table(
    SIMILARITY_METRICS,
    {
        FORGED: (0.9976, 0.99, 0.9955),
        AUXILIARY: (0.998, 0.9676, 0.987),
        PLAIN: (0.9967, 0.9839, 0.9921),
    },
)
TABLE_3_WRITER = 46
TABLE_3_SAMPLE = 2


FULL_SIZE = PaperProtocol(
    title="Raw grey at 128×256, the paper's split", kind="uncropped", unseen=False
)
PUBLISHED_PREPROCESSING = PreprocessingConfig(kind="uncropped", height=128, width=256)
PROTOCOLS = {
    "published": PaperProtocol(title="Raw grey, the paper's split", kind="uncropped", unseen=False),
    "strokes": PaperProtocol(title="Strokes only, the paper's split", kind="strokes", unseen=False),
    "unseen": PaperProtocol(title="Strokes only, unseen writers", kind="strokes", unseen=True),
}


def split_samples(writers: SamplesByWriter, unseen: bool) -> tuple[Samples, Samples]:
    """Return the first half of each writer's samples for training, and the second for testing.

    With `unseen`, every third writer is only tested, and the others are only trained on.
    """
    require_sample_counts(writers, min_genuine=4, min_forged=2)
    train: SamplesByWriter = {}
    test: SamplesByWriter = {}
    for name, samples in writers.items():
        train[name] = [
            sample for part in split_by_label(samples) for sample in part[: len(part) // 2]
        ]
        test[name] = [
            sample for part in split_by_label(samples) for sample in part[len(part) // 2 :]
        ]
    tested = list(writers)[2::3] if unseen else list(writers)
    trained = [name for name in writers if not (unseen and name in tested)]
    return select_writers(train, trained), select_writers(test, tested)


def list_pairs(dataset: ImageDataset, real_count: int | None = None) -> Pairs:
    """List all of each writer's genuine pairs, and as many forged: 132 from 12 and 12 samples.

    Images from index `real_count` on are generated, and add twice as many pairs of each kind.
    """
    real_count = real_count or len(dataset)
    rows = []
    forged = []
    for writer, indices in dataset.indices_by_writer.items():
        rng = create_rng("pairs", writer)
        genuine = indices.genuine[indices.genuine < real_count]
        generated = indices.genuine[indices.genuine >= real_count]
        count = len(genuine) * (len(genuine) - 1) // 2
        for candidates, max_count, label in (
            (combinations(genuine, 2), count, False),
            (product(genuine, indices.forged), count, True),
            (product(generated, genuine), 2 * count, False),
            (product(generated, indices.forged), 2 * count, True),
        ):
            chosen = rng.permutation(list(candidates))[:max_count].tolist()
            rows += chosen
            forged += [label] * len(chosen)
    return Pairs(np.array(rows), np.array(forged))


def with_impostor_references(dataset: ImageDataset, pairs: Pairs) -> Pairs:
    """Replace each pair's reference by another writer's, as a control for shortcuts."""
    rows = pairs.indices.copy()
    genuine = np.flatnonzero(~dataset.forged)
    for writer, indices in dataset.indices_by_writer.items():
        mask = np.isin(pairs.indices[:, 0], indices.genuine)
        impostors = np.setdiff1d(genuine, indices.genuine)
        rows[mask, 0] = create_rng("strangers", writer).choice(impostors, mask.sum())
    return Pairs(rows, pairs.forged)


def compare_chc_maps(
    real: ImageDataset, auxiliary: ImageDataset, plain: ImageDataset, protocol: PaperProtocol
) -> Results:
    """Compute Tables 2 and 3 from the training set's CHC maps, with a data range of 1."""
    generated = {AUXILIARY: auxiliary, PLAIN: plain}
    names = list(dict.fromkeys(real.writers.tolist()))
    chosen = names[min(TABLE_3_WRITER, len(names)) - 1]
    table_2: dict[str, list[FloatArray]] = {system: [] for system in (FORGED, *generated)}
    table_3 = {}
    for name in names:
        genuine, forged = (_compute_chc_maps(real, rows) for rows in real.indices_by_writer[name])
        forgery_similarities = np.array([_compute_similarities(chc, forged) for chc in genuine])
        nearest = genuine[forgery_similarities[..., 0].max(axis=1).argmax()]
        table_2[FORGED].append(forgery_similarities.reshape(-1, 2))
        others = {
            system: _compute_chc_maps(
                generated_dataset, generated_dataset.indices_by_writer[name].genuine
            )
            for system, generated_dataset in generated.items()
        }
        for system, maps in others.items():
            table_2[system].append(_compute_similarities(nearest, maps))
        if name == chosen:
            for system, maps in ({FORGED: forged} | others).items():
                table_3[system] = _summarize_similarities(
                    [_compute_similarities(genuine[TABLE_3_SAMPLE - 1], maps)]
                )

    summaries = {}
    for system, by_writer in table_2.items():
        summaries[system] = _summarize_similarities(by_writer)
        best = max(by_writer, key=lambda values: values[:, 0].max())
        summaries[f"{system}: the best writer"] = _summarize_similarities([best])
    tables = {
        "Table 2": (summaries, TABLE_2),
        f"Table 3, sample {TABLE_3_SAMPLE} of {chosen}": (table_3, TABLE_3),
    }
    return Results.from_parts(
        Results.from_metrics(
            f"{protocol.title}: {name}", measured, published if protocol.is_published else {}
        )
        for name, (measured, published) in tables.items()
    )


@torch.inference_mode()
def _compute_chc_maps(dataset: ImageDataset, rows: IndexArray) -> FloatArray:
    return CHC()(to_image_tensor(dataset.pixels[rows], "cpu"))[:, 0].numpy()


def _compute_similarities(reference: FloatArray, maps: FloatArray) -> FloatArray:
    """Return (N, 2): the SSIM and the RMSE between `reference` and each of N `maps`."""
    ssim = [structural_similarity(reference, other, data_range=1) for other in maps]
    return np.stack([ssim, np.sqrt(np.square(maps - reference).mean(axis=(1, 2)))], axis=1)


def _summarize_similarities(by_writer: list[FloatArray]) -> Metrics:
    ssim = np.concatenate(by_writer)[:, 0]
    means = np.array([values.mean(axis=0) for values in by_writer])
    resampled = create_rng("bootstrap").choice(means, (1000, len(means))).mean(axis=1)
    metrics: Metrics = {"most_ssim": ssim.max(), "least_ssim": ssim.min()}
    for name, value, resamples in zip(
        ("ssim", "rmse"), means.mean(axis=0), resampled.T, strict=True
    ):
        metrics[name] = Estimate.from_resamples(value, resamples) if len(means) > 1 else value
    return metrics
