"""A cold start, a batch, the service under load and an evaluation, with a workspace's champion."""

import argparse
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import requests

import inkproof
from benchmarks.commands import measure_seconds, run_command, start_server
from benchmarks.latency import list_cedar_files
from benchmarks.tables import print_header, print_row

WRITERS, ROWS, CLIENTS = range(1, 56), 2000, 32


def enrol_writers(source: Path, workspace: Path) -> list[tuple[str, Path]]:
    """Enrol CEDAR's writers in a new workspace, and return their questioned files, interleaved."""
    os.environ["INKPROOF_HOME"] = str(workspace)
    shutil.copytree(source / "mlflow", workspace / "mlflow")
    shutil.copy(source / "workspace.json", workspace)
    for writer in WRITERS:
        inkproof.enrol(str(writer), list_cedar_files("genuine", writer, range(1, 6)), confirm=True)
    items = [
        (str(writer), list_cedar_files(kind, writer, range(number, number + 1))[0])
        for number in range(6, 25)
        for kind in ("genuine", "forged")
        for writer in WRITERS
    ]
    return items[:ROWS]


def measure_batch(items: list[tuple[str, Path]], directory: Path) -> float:
    rows = "".join(f"{signer},{file}\n" for signer, file in items)
    (listing := directory / "batch.csv").write_text(f"signer,questioned\n{rows}")
    return ROWS / measure_seconds(
        run_command, "verify", "--batch", listing, "--out", directory / "out.csv"
    )


def measure_service(items: list[tuple[str, Path]]) -> float:
    with start_server("serve") as (url, _), ThreadPoolExecutor(CLIENTS) as pool:

        def send_request(signer: str, file: Path) -> None:
            upload = {"questioned": file.read_bytes()}
            requests.post(f"{url}/v1/verify", {"signer": signer}, files=upload).raise_for_status()

        return ROWS / measure_seconds(
            lambda: list(pool.map(send_request, *zip(*items, strict=True)))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path, help="A workspace that has trained on CEDAR.")
    source = parser.parse_args().workspace
    with TemporaryDirectory() as temporary_directory:
        items = enrol_writers(source, (directory := Path(temporary_directory)) / "first")
        questioned, *references = list_cedar_files("genuine", 1, range(1, 7))
        arguments = "verify", questioned, *(f"--reference={path}" for path in references)
        print_header("Work", "Measured")
        print_row(
            "A cold `verify`",
            f"{median(measure_seconds(run_command, *arguments) for _ in range(5)):.2f} s",
        )
        print_row(
            f"A batch of {ROWS:,} rows", f"{measure_batch(items, directory):.0f} rows a second"
        )
        items = enrol_writers(source, directory / "second")
        print_row(
            f"The service under {CLIENTS} clients", f"{measure_service(items):.0f} answers a second"
        )
        dutch = Path(os.environ["INKPROOF_TEST_DATA"], "dutch")
        print_row(
            "`evaluate` on the Dutch set",
            f"{measure_seconds(run_command, 'evaluate', dutch):.0f} s",
        )


if __name__ == "__main__":
    main()
