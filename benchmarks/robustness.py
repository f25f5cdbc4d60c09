"""The starter's 5-reference EER under each capture condition of the questioned image."""

import argparse

import numpy as np

from benchmarks.conditions import CONDITIONS
from benchmarks.corpus import STORE, Corpus, load_corpus
from benchmarks.folds import create_baseline
from benchmarks.tables import print_header, print_row
from sigmodels.data.manifest import Sample
from sigmodels.documents.document import Document
from sigmodels.documents.reading import encode_png
from sigmodels.errors import BadInputError
from sigmodels.evaluation.audits.shortcuts import compute_probe_eer
from sigmodels.evaluation.metrics.intervals import Bootstrap, estimate_eer_difference
from sigmodels.evaluation.metrics.trials import Scores, score_trials
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING
from sigmodels.imaging.scan_simulation import transfer_paper_and_ink
from sigmodels.inference.starter import load_untrained_matcher
from sigmodels.parallel import map_threaded
from sigmodels.seeds import create_rng
from sigmodels.types import ImageArray

REFERENCE_COUNT = 5
SWAP = "paper and ink swapped"


def apply_condition(corpus: Corpus, condition: str) -> ImageArray:
    """Return the preprocessed images under `condition`. A refused file gives a blank image."""
    samples = corpus.scans.samples

    def preprocess_sample(sample: Sample) -> ImageArray:
        scan = STORE.get(sample.image)
        rng = create_rng(condition, sample.image)
        if condition == SWAP:
            donors = [donor.image for donor in samples if donor.label != sample.label]
            content = encode_png(transfer_paper_and_ink(scan, STORE.get(rng.choice(donors)), rng))
        else:
            content = CONDITIONS[condition](scan, rng)
        try:
            signature = Document(sample.image, content).require_single_signature()
        except BadInputError:
            return np.zeros((OUTLINE_PREPROCESSING.height, OUTLINE_PREPROCESSING.width), np.uint8)
        return signature.render_image(OUTLINE_PREPROCESSING)

    return np.stack(list(map_threaded(preprocess_sample, samples, len(samples))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", default=[SWAP, *CONDITIONS])
    conditions = parser.parse_args().conditions
    scorer = create_baseline()
    corpus = load_corpus("cedar").limit_signatures()
    dataset = corpus.dataset

    def score_images(images: ImageArray) -> tuple[Scores, int]:
        is_blank = images.max(axis=(1, 2)) == 0
        scores = score_trials(
            scorer, dataset, [REFERENCE_COUNT], questioned=images, impostor_count=0
        )
        scores["score"] = scores["score"].mask(is_blank[scores["row"]], -99)
        return scores, is_blank.sum()

    clean_scores, _ = score_images(dataset.pixels)
    print_header("Questioned image", "Skilled EER", "Change", "Files refused")
    print_row("clean", Bootstrap(clean_scores, "skilled").estimate_eer_percent(), "", 0)
    for condition in conditions:
        scores, refused_count = score_images(apply_condition(corpus, condition))
        eer = Bootstrap(scores, "skilled").estimate_eer_percent()
        change = estimate_eer_difference(scores, clean_scores, "skilled")
        print_row(condition, eer, f"{change:+.1f}", refused_count)

    features = load_untrained_matcher().compute_mean_descriptors(dataset.pixels)
    probe_eer = compute_probe_eer(features, dataset.writers.tolist(), (~dataset.forged).tolist())
    print(f"\nThe EER of a probe on the questioned image's features alone is {probe_eer}.")


if __name__ == "__main__":
    main()
