"""Ingestion at ten times CEDAR's size, and the pipeline on 10,000 writers. All are synthetic."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.commands import PROGRAM
from benchmarks.tables import print_header, print_row
from sigmodels.documents.reading import encode_png
from sigmodels.parallel import map_threaded
from sigmodels.synthetic.writers import render_signature

SMALL, MANY, LARGE = 1_320, 10_000, 13_200
"""Writer counts. Each writer has two signatures."""
SHORT_SETTINGS = (
    "classifier.steps=20",
    "diffusion.steps=50",
    "verifier.steps=20",
    "evaluation.draws=2",
)


def write_dataset(directory: Path, writers: int) -> Path:
    def write_signatures(writer: int) -> str:
        files = [directory / "scans" / f"{writer}-{number}.png" for number in (1, 2)]
        for number, file in enumerate(files):
            if not file.exists():
                file.write_bytes(encode_png(render_signature(writer, "genuine", number)))
        return "".join(f"scans/{file.name},{writer},genuine\n" for file in files)

    (directory / "scans").mkdir(parents=True, exist_ok=True)
    rows = "".join(map_threaded(write_signatures, range(writers), writers))
    (file := directory / "writers.csv").write_text("path,writer,label\n" + rows)
    return file


def measure_command(name: str, *arguments: object) -> None:
    start_time = time.monotonic()
    process = subprocess.Popen([PROGRAM, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start_time
    cpu_seconds = usage.ru_utime + usage.ru_stime
    if status:
        raise SystemExit(f"{name} failed.")
    print_row(name, f"{seconds:.0f}", f"{cpu_seconds:.0f}", f"{usage.ru_maxrss / 1e6:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="A new directory with 5 GB free.")
    directory = parser.parse_args().directory
    small, large = (("--workspace", directory / name) for name in ("small", "large"))
    print_header("Command", "Seconds", "Processor seconds", "Peak GB")
    measure_command("`check`, 2,640 images", "check", write_dataset(directory, SMALL), *small)
    measure_command("`check`, 26,400 images", "check", write_dataset(directory, LARGE), *large)
    measure_command(
        "The same with 1% more", "check", write_dataset(directory, LARGE + LARGE // 100), *large
    )
    options = (f"--set={setting}" for setting in SHORT_SETTINGS)
    measure_command(
        "`train`, 10,000 writers", "train", write_dataset(directory, MANY), *large, *options
    )


if __name__ == "__main__":
    main()
