"""The real documents and crops that measure the finder, split by writer into two halves.

Rules and thresholds are chosen on the development half. The test half only reports.
"""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

from benchmarks.corpus import get_data_directory
from sigmodels.documents.regions import Box

Half = Literal["development", "test"]
HALVES: tuple[Half, ...] = "development", "test"
LAST_DEVELOPMENT_WRITERS = {"cedar": 27, "dutch": 35, "bengali": 50, "utsig": 59, "hansig": 180}


class WriterFiles(NamedTuple):
    genuine: list[Path]
    forged: list[Path]


def read_labelled_boxes(kind: str, half: Half) -> dict[Path, list[Box]]:
    """Return the boxes of each document in `half`, to which alternate writers are assigned."""
    directory = get_data_directory() / "documents" / kind
    with (directory / "boxes.csv").open() as file:
        rows = [(row.get("writer") or row["path"], row) for row in csv.DictReader(file)]
    writers = sorted({writer for writer, _ in rows})[HALVES.index(half) :: 2]
    boxes = defaultdict[Path, list[Box]](list)
    for writer, row in rows:
        if writer in writers:
            boxes[directory / row["path"]] += filter(None, [Box.from_string(row["box"])])
    return boxes


def list_writer_files(dataset: str, half: Half) -> list[WriterFiles]:
    """List the clean crops of each writer of `dataset` in `half`."""
    root = get_data_directory() / dataset
    if dataset == "cedar":
        patterns = [(n, f"full_org/*_{n}_*", f"full_forg/*_{n}_*") for n in range(1, 56)]
    elif dataset == "dutch":
        patterns = [(n, f"train/{n:03}/*", f"train/{n:03}_forg/*") for n in range(1, 70)]
    elif dataset == "bengali":
        patterns = [(n, f"{n}/*-G-*", f"{n}/*-F-*") for n in range(1, 101)]
    else:  # HanSig has a directory for each name that a person signs. The last one is used.
        names = {int(path.name.lstrip("w")[:3]): path.name for path in sorted(root.glob("*[0-9]"))}
        patterns = [(n, f"{name}/genuine/*", f"{name}/forged/*") for n, name in names.items()]
    writers = [
        WriterFiles(sorted(root.glob(genuine)), sorted(root.glob(forged)))
        for number, genuine, forged in patterns
        if (number > LAST_DEVELOPMENT_WRITERS[dataset]) == (half == "test")
    ]
    return [writer for writer in writers if writer.genuine]
