"""Copies, replays and mixed references: `python -m benchmarks.copies BUNDLE GENERATOR`.

Both directories come from `inkproof train cedar`. Only writers that the bundle never saw are used.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.corpus import DATASET_TITLES, STORE, Corpus, load_corpus, load_test_corpus
from benchmarks.tables import print_header, print_row
from sigmodels.data.manifest import Samples
from sigmodels.diffusion.generation import generate_imitations
from sigmodels.diffusion.generator import Generator
from sigmodels.documents.sample import SignatureSample
from sigmodels.evaluation import copy_trials
from sigmodels.evaluation.assessment import exclude_seen_writers
from sigmodels.evaluation.copy_trials import REFERENCE_COUNT, generate_copies, load_genuine_samples
from sigmodels.imaging.strokes import Strokes
from sigmodels.inference.copies.detector import CopyDetector, find_best_match, load_starter_detector
from sigmodels.inference.copies.fitting import fit_detector
from sigmodels.inference.loader import load_model
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.reasons import ReasonCode
from sigmodels.seeds import create_rng
from sigmodels.signers import schema
from sigmodels.signers.database import Database
from sigmodels.signers.history import SignatureHistory, encode_signature
from sigmodels.synthetic.edits import EDITS
from sigmodels.synthetic.writers import render_signature
from sigmodels.types import ImageArray

MAX_WRITERS = 30
HISTORY_SIZE = 1000
FRESH_COUNT = 200
COPY_TITLES = {copy_trials.GENERATED: "imitation", copy_trials.JOINED: "halves joined"}


class Outcome(NamedTuple):
    is_accepted: bool
    is_flagged: bool
    history_seconds: float


class Signer:
    """One signer's references and history, in a temporary database."""

    def __init__(
        self,
        model: VerificationModel,
        references: Sequence[SignatureSample],
        history: Sequence[SignatureSample],
    ) -> None:
        self.model = model
        self.references = model.prepare_references(references)
        self._directory = TemporaryDirectory()
        self._database = Database(Path(self._directory.name, "signers.db"))
        required = [column.name for column in schema.decisions.c if not column.nullable]
        with self._database.transaction() as connection:
            connection.execute(schema.signers.insert(), {"id": "signer"})
            for index, sample in enumerate(history):
                key = str(index)
                decision = dict.fromkeys(required, "") | {"id": key, "time": schema.get_utc_now()}
                connection.execute(schema.decisions.insert(), decision)
                row = {"decision": key, "position": 0, "signer": "signer", "document": key}
                row |= {"page": sample.page, "box": sample.box, **encode_signature(sample)}
                connection.execute(schema.kept_signatures.insert(), row)

    def verify_sample(self, sample: SignatureSample) -> Outcome:
        (assessment,) = self.model.assess_signatures([sample], self.references)
        start_time = time.perf_counter()
        history = SignatureHistory.from_database(self._database.connect, "signer")
        assessment = history.flag_copy(assessment, self.model.copy_detector, "new")
        seconds = time.perf_counter() - start_time
        verdict = self.model.decide_document([assessment], self.references).decision.verdict
        return Outcome(verdict == "genuine", bool(assessment.copy_of), seconds)


def with_detector(model: VerificationModel, detector: CopyDetector | None) -> VerificationModel:
    return replace(model, bundle=model.bundle.model_copy(update={"copy_detector": detector}))


def run_writer_trials(
    model: VerificationModel,
    detectors: Mapping[str | None, CopyDetector],
    copies: Iterator[tuple[str, SignatureSample]],
    samples: Sequence[SignatureSample],
    impostor_samples: Sequence[SignatureSample],
    name: str,
) -> Iterator[tuple[str, bool]]:
    """Yield the table row and the outcome of each trial on one writer."""
    history = samples[REFERENCE_COUNT : REFERENCE_COUNT + 2]
    signer = Signer(with_detector(model, detectors[None]), samples[:REFERENCE_COUNT], history)
    baseline = with_detector(model, None)

    def has_two_writers(references: Sequence[SignatureSample]) -> bool:
        codes = {flag.code for flag in signer.model.check_references(references)}
        return ReasonCode.REFERENCES_OF_TWO_WRITERS in codes

    for kind, copy in copies:
        title = COPY_TITLES.get(kind, "edited reference")
        result = baseline.verify_samples([copy], signer.references)
        by_score = model.bundle.rule.classify_ratio(
            result.deciding.log10_ratio, result.decision.references
        )
        detector = detectors.get(kind, detectors[None])
        is_flagged = detector.detect_copies(result.deciding.nearest.features)
        yield f"{title} genuine, by the score alone", by_score == "genuine"
        yield f"{title} genuine, with the starter's detector", result.decision.verdict == "genuine"
        yield f"{title} genuine", by_score == "genuine" and not is_flagged
    for _, copy in generate_copies(name, history):
        yield "edited replay genuine", signer.verify_sample(copy).is_accepted
    for sample in samples[REFERENCE_COUNT + 2 :]:
        (assessment,) = baseline.assess_signatures([sample], signer.references)
        yield "fresh signature flagged", signer.verify_sample(sample).is_flagged
        yield "fresh signature flagged, with the starter's detector", bool(assessment.copy_of)
    yield "two people noticed", has_two_writers([*samples[:3], *impostor_samples[:3]])
    for start in range(0, len(samples) - 5, 6):
        yield "one person taken for two", has_two_writers(samples[start : start + 6])


def measure_real_writers(
    model: VerificationModel, generator: Generator, training: Samples, tests: Mapping[str, Samples]
) -> None:
    def imitate_strokes(strokes: Sequence[Strokes], count: int) -> list[ImageArray]:
        return [scan for _, scan in generate_imitations(generator, strokes, count, kind="outline")]

    trials = copy_trials.build_copy_trials(training, STORE, 40, imitate_strokes)
    # Joined halves have their own classifier, which no other kind of edit can train.
    kinds = {*EDITS, None} - {copy_trials.JOINED}
    detectors = {kind: fit_detector(trials, excluded_kind=kind) for kind in kinds}
    outcomes = defaultdict[str, dict[str, list[bool]]](lambda: defaultdict(list))
    for name, scans in tests.items():
        writers = list(scans.group_by_writer())[:MAX_WRITERS]
        signatures = [load_genuine_samples(scans, STORE, writer) for writer in writers]
        for index, samples in enumerate(signatures):
            impostor = (index + 1 + create_rng(index).integers(len(writers) - 1)) % len(writers)
            copies = generate_copies(f"{name}{index}", samples[:REFERENCE_COUNT], imitate_strokes)
            for row, outcome in run_writer_trials(
                model, detectors, copies, samples, signatures[impostor], name
            ):
                outcomes[row][name].append(outcome)
    print_header("%", *tests)
    for row, columns in sorted(outcomes.items()):
        print_row(row, *(f"{100 * np.mean(cell):.1f} of {len(cell)}" for cell in columns.values()))


def measure_long_history(model: VerificationModel) -> None:
    samples = [
        SignatureSample.from_crop("", render_signature(3, "genuine", number, 5))
        for number in range(REFERENCE_COUNT + HISTORY_SIZE + FRESH_COUNT)
    ]
    signer = Signer(model, samples[:REFERENCE_COUNT], samples[REFERENCE_COUNT:-FRESH_COUNT])
    _, flagged, seconds = zip(*map(signer.verify_sample, samples[-FRESH_COUNT:]), strict=True)
    accepted = [
        signer.verify_sample(copy).is_accepted
        for index, start in enumerate(range(REFERENCE_COUNT, 40, 2))
        for _, copy in generate_copies(str(index), samples[start : start + 2])
    ]
    print(
        f"With {HISTORY_SIZE:,} earlier signatures, {np.mean(flagged):.1%} of fresh ones are "
        f"flagged and {np.mean(accepted):.1%} of edited replays are genuine. The history "
        f"takes {1000 * np.median(seconds):.1f} ms."
    )


def measure_latency(scans: Samples) -> None:
    seconds = []
    for writer in scans.group_by_writer():
        samples = load_genuine_samples(scans, STORE, writer)
        for sample in samples[REFERENCE_COUNT:]:
            start_time = time.perf_counter()
            match = find_best_match(sample.skeleton, samples[:REFERENCE_COUNT])
            load_starter_detector().detect_copies(match.features)
            seconds.append(time.perf_counter() - start_time)
    print(f"\nThe check of {REFERENCE_COUNT} references takes {1000 * np.median(seconds):.1f} ms.")


def main() -> None:
    model = load_model(Path(sys.argv[1]))
    tests = {
        title: exclude_seen_writers(load_test_corpus(name).scans, model.bundle)
        for name, title in DATASET_TITLES.items()
    }
    training = load_corpus("cedar").exclude_writers(Corpus(tests["CEDAR"])).scans
    measure_real_writers(model, Generator.load(Path(sys.argv[2])), training, tests)
    measure_latency(tests["CEDAR"])
    measure_long_history(model)


if __name__ == "__main__":
    main()
