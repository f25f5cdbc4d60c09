"""Signatures on documents: `python -m benchmarks.documents [PART ...]`."""

import csv
import io
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks.commands import measure_seconds
from benchmarks.printed import PRINT_CONDITIONS, Rng, paste_signature, render_letter
from benchmarks.tables import print_header, print_row
from sigmodels.documents.document import Document
from sigmodels.documents.finder import detect_signatures
from sigmodels.documents.reading import read_grey, read_pages
from sigmodels.documents.regions import Box
from sigmodels.documents.sample import SignatureSample
from sigmodels.evaluation.metrics.curves import compute_eer
from sigmodels.inference.decision import Assessment, DocumentDecision
from sigmodels.inference.references import PreparedReferences
from sigmodels.inference.starter import load_starter
from sigmodels.parallel import map_threaded
from sigmodels.seeds import create_rng
from sigmodels.segmenter.evaluation import compute_detection_rates
from sigmodels.types import ImageArray

DATA = Path(os.environ.get("INKPROOF_TEST_DATA", ""))
MODEL = load_starter()
CEDAR_WRITERS = range(1, 56)
QUESTIONED_NUMBERS = 6, 10, 14
A4_SIZE = 2480, 3508
RATE_COLUMNS = "EER", "Forgeries accepted", "Genuine refused", "To review", "Not found"


def read_labelled_boxes(kind: str) -> dict[Path, list[Box]]:
    directory = DATA / "documents" / kind
    boxes = defaultdict[Path, list[Box]](list)
    with (directory / "boxes.csv").open() as file:
        for row in csv.DictReader(file):
            boxes[directory / row["path"]] += filter(None, [Box.from_string(row["box"])])
    return boxes


def read_cedar_scan(writer: int, number: int, forged: bool = False) -> ImageArray:
    prefix = "full_forg/forgeries" if forged else "full_org/original"
    return read_grey((DATA / f"cedar/{prefix}_{writer}_{number}.png").read_bytes())


def find_cedar_signature(writer: int, number: int, forged: bool = False) -> SignatureSample:
    image = Image.fromarray(read_cedar_scan(writer, number, forged))
    return Document("", image).find_signatures()[0]


@cache
def prepare_cedar_references(writer: int) -> PreparedReferences:
    return MODEL.prepare_references([find_cedar_signature(writer, n) for n in range(1, 6)])


def paste_on_cheque(scan: ImageArray, rng: Rng) -> Image.Image:
    cheques = list(read_labelled_boxes("blank-cheques").items())
    path, ((left, top, right, bottom),) = cheques[rng.integers(len(cheques))]
    cheque = Image.open(path).convert("RGB")
    cheque = cheque.resize((1900, 1900 * cheque.height // cheque.width))
    centre = cheque.width * (left + right) / 2, cheque.height * (top + bottom) / 2
    width = cheque.width * rng.uniform(0.2, 0.27)
    buffer = io.BytesIO()
    paste_signature(cheque, scan, *centre, width, rng.random() < 0.5).save(
        buffer, "JPEG", quality=85
    )
    return Image.open(buffer)


def print_rates(
    name: str, genuine: Sequence[DocumentDecision], forged: Sequence[DocumentDecision]
) -> None:
    """Print `RATE_COLUMNS`. A document with no signature has the lowest score."""
    scores = [
        np.array([result.deciding.score if result.assessments else -9 for result in results])
        for results in (genuine, forged)
    ]
    accepted = sum(result.decision.verdict == "genuine" for result in forged) / len(forged)
    counts = Counter(result.decision.verdict if result.assessments else None for result in genuine)
    fractions = (counts[verdict] / len(genuine) for verdict in ("forged", "review", None))
    print_row(name, *(f"{100 * rate:.1f}" for rate in (compute_eer(*scores), accepted, *fractions)))


def measure_detection() -> None:
    for kind in "letters", "sheets", "blank-cheques":
        pages = (  # A blank cheque's box is its signature field.
            (
                next(read_pages(path.read_bytes())),
                [] if kind == "blank-cheques" else [*np.array(boxes)],
            )
            for path, boxes in read_labelled_boxes(kind).items()
        )
        rates = dict(compute_detection_rates(pages))
        if kind == "letters":
            print_header("Documents", *rates)
        print_row(kind, *rates.values())


def measure_print_conditions() -> None:
    def verify_case(
        render_page: Callable[[ImageArray, Rng], Image.Image], case: tuple[int, int, bool]
    ) -> DocumentDecision:
        page = Document("", render_page(read_cedar_scan(*case), create_rng(*case)))
        return MODEL.verify_samples(page.find_signatures(), prepare_cedar_references(case[0]))

    conditions = {"clean": lambda scan, _: Image.fromarray(scan), "on a cheque": paste_on_cheque}
    print_header("CEDAR, %", *RATE_COLUMNS)
    for name, render_page in (conditions | PRINT_CONDITIONS).items():
        results = []
        for forged in False, True:
            cases = [(writer, n, forged) for writer in CEDAR_WRITERS for n in QUESTIONED_NUMBERS]
            results.append(list(map_threaded(partial(verify_case, render_page), cases, len(cases))))
        print_rates(name, *results)


def measure_letters() -> None:
    """Enrol each writer from three letters, and verify their other letters and 20 impostors'."""
    boxes = {path: labels[0] for path, labels in read_labelled_boxes("letters").items() if labels}
    print_header("Letters, with random forgeries, %", *RATE_COLUMNS)
    for name, use_box in ("labelled boxes", True), ("whole letters", False):
        files = {
            path: Document.from_path(path, box=boxes[path] if use_box else None) for path in boxes
        }
        detections = map_threaded(Document.find_signatures, files.values(), len(files))
        samples = dict(zip(files, detections, strict=True))
        genuine = []
        forged = []
        for writer in sorted({path.name[:2] for path in boxes}):
            paths = [path for path in boxes if path.name.startswith(writer)]
            impostors = [path for path in boxes if path not in paths]
            selected, _ = MODEL.select_references(
                [files[path] for path in paths[:3] if samples[path]]
            )
            references = MODEL.prepare_references(selected)
            genuine += [MODEL.verify_samples(samples[path], references) for path in paths[3:]]
            for index in create_rng(writer).permutation(len(impostors))[:20]:
                forged.append(MODEL.verify_samples(samples[impostors[index]], references))
        print_rates(name, genuine, forged)


def measure_multiple_signatures() -> None:
    """Assess each signature once, and compose documents from the assessments."""

    def assess_scan(signer: int, writer: int, number: int, forged: bool = False) -> Assessment:
        sample = find_cedar_signature(writer, number, forged)
        return MODEL.assess_signatures([sample], prepare_cedar_references(signer))[0]

    counts = defaultdict[str, Counter[str]](Counter)
    for writer in CEDAR_WRITERS:
        for index, number in enumerate(QUESTIONED_NUMBERS):
            genuine = assess_scan(writer, writer, number)
            forged = assess_scan(writer, writer, number, forged=True)
            others = [assess_scan(writer, (writer + 3 * index + n) % 55 + 1, 7) for n in range(3)]
            documents = {
                "a genuine one": [genuine],
                "a genuine one and a witness": [genuine, others[0]],
                "a forgery": [forged],
                "a forgery and three other people's": [forged, *others],
                "three other people's": others,
                "a genuine one and a forgery": [genuine, forged],
            }
            for name, assessments in documents.items():
                result = MODEL.decide_document(assessments, prepare_cedar_references(writer))
                counts[name][result.decision.verdict] += 1
    verdicts = "genuine", "review", "forged"
    print_header("The document has, %", *verdicts)
    for name, counter in counts.items():
        print_row(
            name, *(f"{100 * counter[verdict] / counter.total():.1f}" for verdict in verdicts)
        )


def measure_scripts() -> None:
    """Detect one signature of each writer on a rendered letter."""
    datasets = {
        "CEDAR": sorted(DATA.glob("cedar/full_org/*_3.png")),
        "Bengali": [min(DATA.glob(f"bengali/{writer}/*-G-*")) for writer in range(51, 101)],
    }
    print_header("On a rendered letter", "Signatures", "Found")
    for name, paths in datasets.items():
        pages = (render_letter([read_grey(path.read_bytes())], A4_SIZE) for path in paths)
        found_count = sum(len(Document("", page).find_signatures()) == 1 for page in pages)
        print_row(name, len(paths), found_count)


def measure_speed() -> None:
    """Time detection. Run this on one core."""

    def print_time(name: str, function: Callable[[], object], repeats: int) -> None:
        print_row(name, f"{1000 * median(measure_seconds(function) for _ in range(repeats)):.1f}")

    print_header("Work", "ms")
    page = render_letter([read_cedar_scan(1, 1)], A4_SIZE)
    for image, file_format in (page, "JPEG"), (page.convert("L"), "PNG"), (page, "PDF"):
        image.save(buffer := io.BytesIO(), file_format, resolution=300)
        document = Document("", buffer.getvalue())
        print_time(f"A4 at 300 dpi, {file_format}", document.require_signatures, 7)
    (scan,) = read_pages((DATA / "cedar/full_org/original_3_1.png").read_bytes())
    print_time("Classifying a crop as clean", partial(detect_signatures, scan), 51)


PARTS = {
    "detection": measure_detection,
    "print": measure_print_conditions,
    "letters": measure_letters,
    "multiple": measure_multiple_signatures,
    "scripts": measure_scripts,
    "speed": measure_speed,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
