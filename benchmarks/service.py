"""The service under load, through a promotion, with a photograph, and with 10,000 signers."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import requests

from benchmarks.commands import start_server
from benchmarks.tables import print_header, print_row
from pipelines.environment import isolate_environment
from sigmodels.documents.document import Document
from sigmodels.documents.reading import encode_png
from sigmodels.inference.bundle import Bundle
from sigmodels.registry.export import export_bundle
from sigmodels.registry.model_store import ModelStore
from sigmodels.registry.names import VERIFIER_MODEL_NAME
from sigmodels.registry.promotion import Promoter
from sigmodels.signers import database as tables
from sigmodels.signers import schema
from sigmodels.signers.store import SignerStore
from sigmodels.storage.workspace import Workspace
from sigmodels.synthetic.writers import render_signature

CLIENTS, SECONDS, WRITER_COUNT, FEW, MANY = 32, 60, 10, 100, 10_000
QUESTIONED = [
    encode_png(render_signature(writer, "forged" if writer % 2 else "genuine", 9))
    for writer in range(WRITER_COUNT)
]


def register_starter(model_store: ModelStore, cells: int) -> int:
    """Register the starter with `cells` descriptors, so that versions give different scores."""
    client = model_store.registry.client
    with TemporaryDirectory() as temporary_directory:
        export_bundle("starter", model_store, directory := Path(temporary_directory, "bundle"))
        bundle = Bundle.read(directory)
        assert bundle.matching
        matching = bundle.matching.model_copy(update={"cells": cells})
        bundle.model_copy(update={"matching": matching}).write(directory)
        run = client.create_run(
            client.create_experiment(str(cells), f"{model_store.artifacts_uri}/{cells}")
        ).info
        client.log_artifacts(run.run_id, str(directory), f"{VERIFIER_MODEL_NAME}/artifacts/bundle")
    return model_store.registry.add_version(
        VERIFIER_MODEL_NAME, f"{run.artifact_uri}/{VERIFIER_MODEL_NAME}", run.run_id, {}
    )


def copy_signers(database: tables.Database, numbers: range) -> None:
    with database.transaction() as connection:
        query = schema.references.select().where(
            schema.references.c.signer.in_(map(str, range(WRITER_COUNT)))
        )
        rows = [result._asdict() for result in connection.execute(query)]
        for number in numbers:
            signer_rows = [
                values | {"signer": str(number)}
                for values in rows
                if values["signer"] == str(number % WRITER_COUNT)
            ]
            connection.execute(schema.signers.insert(), {"id": str(number)})
            connection.execute(schema.references.insert(), signer_rows)


def render_photograph() -> bytes:
    """Return a noisy 4000×3000 JPEG."""
    scan = cv2.resize(
        render_signature(0, "genuine", 9), None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC
    )
    sheet = np.full((3000, 4000), np.median(scan))
    sheet[1000 : 1000 + len(scan), 300 : 300 + scan.shape[1]] = scan
    colour = sheet[..., None] * [0.85, 0.9, 0.95] + np.random.default_rng(0).normal(
        0, 3, (3000, 4000, 3)
    )
    return cv2.imencode(".jpg", colour.clip(0, 255).astype(np.uint8))[1].tobytes()


def measure_service(
    url: str,
    model_store: ModelStore,
    database: tables.Database,
    expected: dict[str, list[float | None]],
) -> None:
    def send_request(signer: int, content: bytes | None = None) -> tuple[requests.Response, float]:
        files, start_time = (
            {"questioned": content or QUESTIONED[signer % WRITER_COUNT]},
            time.perf_counter(),
        )
        response = requests.post(f"{url}/v1/verify", {"signer": str(signer)}, files=files)
        return response, time.perf_counter() - start_time

    def measure_median_latency(signers: range) -> str:
        for signer in signers:
            send_request(signer)  # The first call builds the template.
        return f"{1000 * np.median([send_request(signer)[1] for signer in signers]):.0f} ms"

    def run_client(number: int) -> list[tuple[int, str, bool]]:
        outcomes = []
        while time.monotonic() < deadline:
            answer = (response := send_request(number)[0]).json()
            correct = (
                response.ok
                and answer["log10_likelihood_ratio"]
                == expected[answer["model"]][number % WRITER_COUNT]
            )
            outcomes.append((response.status_code, answer.get("model"), correct))
        return outcomes

    print_row(f"A request with {FEW} signers", measure_median_latency(range(FEW)))
    deadline = time.monotonic() + SECONDS
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = pool.map(run_client, range(CLIENTS))
        time.sleep(SECONDS / 2)
        Promoter(model_store.registry, model_store.blobs, "the benchmark").force_promotion(
            2, "under load"
        )
        statuses, models, correct = zip(
            *(outcome for outcomes in clients for outcome in outcomes), strict=True
        )
    print_row(f"{CLIENTS} clients for {SECONDS} s: statuses", dict(Counter(statuses)))
    print_row("Answers by model", dict(Counter(models)))
    print_row("Wrong answers", correct.count(False))
    copy_signers(database, range(FEW, MANY))
    print_row(
        f"A request with {MANY:,} signers", measure_median_latency(range(0, MANY, MANY // FEW + 1))
    )
    response, seconds = send_request(0, render_photograph())
    print_row("A 12-megapixel photograph", f"{seconds:.2f} s, {response.json()['verdict']}")


def main() -> None:
    isolate_environment()
    with TemporaryDirectory() as temporary_directory:
        (workspace := Workspace(Path(temporary_directory))).create()
        workspace.mlflow.mkdir()
        model_store, database = (
            ModelStore.from_workspace(workspace),
            tables.Database.from_workspace(workspace),
        )
        models = [
            model_store.registry.load_model(register_starter(model_store, cells), "champion")
            for cells in (180, 170)
        ]
        model_store.registry.set_alias("champion", 1)
        expected: dict[str, list[float | None]] = {model.name: [] for model in models}
        for writer, content in enumerate(QUESTIONED):
            references = [
                Document(
                    "", encode_png(render_signature(writer, "genuine", n))
                ).require_single_signature()
                for n in range(5)
            ]
            SignerStore(database).enrol(str(writer), references, "benchmark")
            for model in models:
                expected[model.name].append(
                    model.verify(
                        Document("", content).require_single_signature(), references
                    ).log10_likelihood_ratio
                )
        copy_signers(database, range(WRITER_COUNT, FEW))
        with start_server("serve", "--workspace", temporary_directory) as (url, process):
            print_header("The service", "Measured")
            measure_service(url, model_store, database, expected)
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
            print_row("Peak memory", f"{int(peak[0]) * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
