"""One verification against five enrolled references, compared with a SigNet baseline."""

import argparse
import io
import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.filters import threshold_otsu
from skimage.transform import resize
from torch import nn

from benchmarks.tables import print_header, print_row
from sigmodels.documents.document import Document
from sigmodels.documents.reading import read_grey
from sigmodels.inference.loader import load_model
from sigmodels.inference.model import VerificationModel
from sigmodels.parallel import single_blas_thread
from sigmodels.signers.database import Database
from sigmodels.signers.decisions import DecisionLog
from sigmodels.signers.store import SignerStore

WRITERS, ROUNDS = range(1, 56, 3), 5
SHEET = np.array([952, 1360])


def build_signet() -> nn.Module:
    """The layers of Hafemann et al. (2017), with 15.8 million weights. Timing needs no training."""

    def build_convolution(
        inputs: int, outputs: int, kernel: int, stride: int = 1, pad: int = 1
    ) -> list[nn.Module]:
        return [
            nn.Conv2d(inputs, outputs, kernel, stride, pad, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        ]

    def build_dense(inputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, 2048, bias=False), nn.BatchNorm1d(2048), nn.ReLU()]

    pool = nn.MaxPool2d(3, 2)
    early = *build_convolution(1, 96, 11, 4, 0), pool, *build_convolution(96, 256, 5, pad=2), pool
    late = (
        *build_convolution(256, 384, 3),
        *build_convolution(384, 384, 3),
        *build_convolution(384, 256, 3),
        pool,
    )
    return nn.Sequential(
        *early, *late, nn.Flatten(), *build_dense(256 * 3 * 5), *build_dense(2048)
    ).eval()


@torch.inference_mode()
def compute_signet_features(network: nn.Module, content: bytes) -> torch.Tensor:
    """Otsu, centre on a sheet by mass, invert, resize to 170×242 and crop to 150×220."""
    grey = np.array(Image.open(io.BytesIO(content)).convert("L"))
    threshold = threshold_otsu(grey)
    centre = np.argwhere(gaussian_filter(grey, 2) <= threshold).mean(axis=0).astype(int)
    top, left = np.clip(SHEET // 2 - centre, 0, SHEET - grey.shape)
    sheet = np.zeros(SHEET, np.uint8)
    sheet[top : top + len(grey), left : left + grey.shape[1]] = (255 - grey) * (grey <= threshold)
    small = resize(sheet, (170, 242), anti_aliasing=True, preserve_range=True)[10:-10, 11:-11]
    return network(torch.tensor(small, dtype=torch.float32)[None, None])


def list_cedar_files(kind: str, writer: int, numbers: range) -> list[Path]:
    directory, stem = {"genuine": ("full_org", "original"), "forged": ("full_forg", "forgeries")}[
        kind
    ]
    cedar = Path(os.environ["INKPROOF_TEST_DATA"], "cedar", directory)
    return [cedar / f"{stem}_{writer}_{number}.png" for number in numbers]


def compare_speed(model: VerificationModel, database: Database) -> None:
    network = build_signet()
    log = DecisionLog(database)
    times: dict[str, list[float]] = {}

    def measure_writer(writer: int) -> None:
        enrolled = list_cedar_files("genuine", writer, range(1, 6))
        SignerStore(database).enrol(
            str(writer),
            references := [
                Document.from_path(path).require_single_signature() for path in enrolled
            ],
            "benchmark",
        )
        reference_features = torch.cat(
            [compute_signet_features(network, path.read_bytes()) for path in enrolled]
        )
        prepared = model.prepare_references(references)
        log.verify(model, Document.from_path(enrolled[0]), str(writer), "")
        methods: dict[str, Callable[[bytes], object]] = {
            "SigNet baseline": lambda png: (
                torch.cdist(compute_signet_features(network, png), reference_features).mean() < 1
            ),
            "Ours": lambda png: model.verify_samples(
                Document("", png).require_signatures(), prepared
            ),
            "Ours, from the database and recorded": lambda png: log.verify(
                model, Document("", png), str(writer), ""
            ),
            "Of ours, decoding the PNG": read_grey,
            "Of ours, decoding and tracing": lambda png: Document(
                "", png
            ).require_single_signature(),
        }
        questioned = list_cedar_files("genuine", writer, range(6, 6 + ROUNDS)) + list_cedar_files(
            "forged", writer, range(1, 1 + ROUNDS)
        )
        for name, method in methods.items():
            for content in map(Path.read_bytes, questioned):
                start_time = time.perf_counter()
                method(content)
                times.setdefault(name, []).append(1000 * (time.perf_counter() - start_time))

    for writer in WRITERS:
        measure_writer(writer)
    print_header("From a CEDAR PNG's bytes to a verdict", "Median, ms")
    for name, milliseconds in times.items():
        print_row(name, f"{np.median(milliseconds):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="Exported from a run on CEDAR.")
    bundle = parser.parse_args().bundle
    model = load_model(bundle, "bundle")
    with TemporaryDirectory() as temporary_directory, single_blas_thread:
        compare_speed(model, Database(Path(temporary_directory, "signers.db")))


if __name__ == "__main__":
    main()
