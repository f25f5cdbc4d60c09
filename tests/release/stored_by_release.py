"""Populate a workspace as a user of a released Inkproof would, and record its outputs.

The release's own interpreter runs `stored_by_release.py COMMIT DIRECTORY`, so this file imports the
release's modules and none of the current ones.
"""

import gc
import json
import multiprocessing
import os
import sys
from pathlib import Path

WORKSPACE = "original-workspace"
SETTINGS = """
canvas: {height: 64, width: 128}
classifier: {steps: 4, widths: [8]}
diffusion:
  canvas: {height: 32, width: 64}
  unet: {widths: [16, 16], blocks: [1, 1], embedding: 16}
  steps: 20
  batch: 4
generation: {per_writer: 2, sampler_steps: 2}
evaluation:
  references: [1, 3]
  draws: 2
  limits: {false_accept_percent: 10, false_reject_percent: 10}
"""
VERIFIERS = {
    "matcher": "{steps: 4, cells: 80}",
    "pair_classifier": "{kind: pair_classifier, steps: 30}",
    "siamese": "{kind: siamese, side_px: 32, pairs: 20, frozen_epochs: 1, tuning_epochs: 0}",
}
FEDERATION_SETTINGS = (
    "rounds=2",
    "canvas={height: 64, width: 128}",
    "matcher={steps: 2, cells: 80}",
    "evaluation={references: [1, 3], draws: 2}",
)
ENROLLED_RUN_SETTINGS = (
    "canvas={height: 32, width: 64}",
    "verifier={steps: 4}",
    "invention={writers: 4, per_writer: 2}",
    "copies={writers: 1}",
    "evaluation.limits={false_accept_percent: 20, false_reject_percent: 20}",
)
PRELOADED_LIBRARIES = (
    *("great_expectations", "matplotlib.figure", "mlflow.pyfunc", "scipy.stats", "timm"),
    *("mlflow.store.tracking.sqlalchemy_store", "skimage.morphology", "sklearn.ensemble"),
    *("torch._dynamo", "zenml.client", "zenml.zen_stores.schemas"),
)
SIGNERS = {"4711": 31, "4711 ": 32, "Zoë": 33, "left the bank": 34}
"""The synthetic writer of each signer."""
CUSTOMERS = {f"released-customer-{writer:02}": writer for writer in range(1, 13)}
"""The signers of the run on `enrolled`."""
JOURNALED_ROW_COUNT = 8


def run_forked(function):
    """Run `function` in a fork, which has the libraries and keeps OpenCV's threads to itself."""
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    process.join()
    return process.exitcode


def run_command(root, *arguments):
    def run_main():
        from inkproof.cli import main

        sys.argv = ["inkproof", *map(str, arguments), f"--workspace={root / WORKSPACE}", "--json"]
        sys.stdout = (root / "stdout.json").open("w")
        main()

    run_forked(run_main)
    output = json.loads((root / "stdout.json").read_text())
    assert "error" not in output, output
    return output


def get_crop_path(root, writer, label, index):
    return root / "crops" / f"{writer}-{label}-{index}.png"


def write_csv(path, rows):
    path.write_text("".join(",".join(row) + "\n" for row in rows))


def write_inputs(root, writers, render_png):
    """Write the settings, the crops of `writers`, and a batch of trials on `SIGNERS`' writers."""
    (root / "settings.yaml").write_text(SETTINGS)
    (root / "crops").mkdir()
    for writer in writers:
        for label, count in ("genuine", 7), ("forged", 3):
            for index in range(count):
                path = get_crop_path(root, writer, label, index)
                path.write_bytes(render_png(writer, label, index))
    rows = [
        [f"crops/{writer}-{name}.png", *(f"crops/{writer}-genuine-{i}.png" for i in range(3))]
        for writer in SIGNERS.values()
        for name in ("genuine-3", "genuine-4", "forged-0", "forged-1")
    ]
    header = ["questioned", "reference 1", "reference 2", "reference 3"]
    write_csv(root / "trials.csv", [header, *rows])


def record_model_outputs(root, models):
    """Export each model, record its verdicts on the trials, and sample from the generator."""
    for model in models:
        run_command(root, "models", "export", root / "bundles" / str(model), "--model", model)
        batch_options = "--batch", root / "trials.csv", "--out", root / f"verdicts-{model}.csv"
        run_command(root, "verify", *batch_options, "--model", model)
    reference = get_crop_path(root, 31, "genuine", 0)
    run_command(root, "generate", reference, "--count", 1, "--out", root / "samples")


def populate_4be5009(root):
    def write_data():
        from sigmodels.data.synthetic.writers import signature, write_writers
        from sigmodels.imaging.reading import png

        write_writers(root / "people", writers=15, genuine=5, forged=4)
        write_writers(root / "north", writers=6, genuine=4, forged=2, seed=1)
        write_writers(root / "south", writers=6, genuine=4, forged=2, seed=2)
        write_inputs(root, SIGNERS.values(), lambda *key: png(signature(*key)))

    assert run_forked(write_data) == 0
    config = "--config", root / "settings.yaml"
    for verifier in VERIFIERS.values():
        run_command(root, "train", root / "people", *config, "--set", f"verifier={verifier}")
    options = [f"--set={setting}" for setting in FEDERATION_SETTINGS]
    run_command(root, "federate", "simulate", root / "north", root / "south", *options)
    run_command(root, "federate", "invite", "north", "--out", root / "north.json")
    for version in 2, 1:
        run_command(root, "models", "promote", version, "--force", "--reason", "a pilot")
    matcher = "--set", f"verifier={VERIFIERS['matcher']}"
    schedule = "weekly", root / "people", "--cron", "0 3 * * 1"
    run_command(root, "schedule", "create", *schedule, *config, *matcher)

    verdicts = {}
    for signer, writer in SIGNERS.items():
        references = [get_crop_path(root, writer, "genuine", index) for index in range(3)]
        run_command(root, "signers", "enrol", signer, *references, "--confirm")
        questioned = get_crop_path(root, writer, "genuine", 3)
        verdicts[signer] = run_command(root, "verify", questioned, "--signer", signer)
    run_command(root, "signers", "remove", "left the bank")

    first_index = min((root / WORKSPACE).rglob("writers.json"), key=os.path.getmtime)
    splits = {name: entry["side"] for name, entry in json.loads(first_index.read_text()).items()}
    erased_writer = next(name for name, split in splits.items() if split == "test")
    run_command(root, "prune", "--writer", erased_writer)

    record_model_outputs(root, ["starter", 1, 2, 3, 4])
    return {
        "verdicts": verdicts,
        "splits": splits,
        "erased_writer": erased_writer,
        "decisions": run_command(root, "signers", "decisions")["decisions"],
    }


def populate_ce6a0f5(root):
    workspace = root / WORKSPACE

    def enrol_and_review():
        import inkproof
        from sigmodels.documents.reading import pixel_hash, png, read_grey
        from sigmodels.synthetic.writers import signature, write_writers

        write_writers(root / "people", writers=12, genuine=5, forged=4, seed=3)
        writers = *CUSTOMERS.values(), *SIGNERS.values()
        write_inputs(root, writers, lambda *key: png(signature(*key)))
        image_hashes = {}
        for signer, writer in CUSTOMERS.items():
            references = [get_crop_path(root, writer, "genuine", index) for index in range(4)]
            inkproof.enrol(signer, references, confirm=True, workspace=workspace)
            crops = []
            for index in range(3):
                questioned = get_crop_path(root, writer, "forged", index)
                item = f"{signer}-forgery-{index}"
                result = inkproof.verify(questioned, signer=signer, item=item, workspace=workspace)
                note = f"Called {signer}."
                case = inkproof.resolve(result.decision, "forged", note=note, workspace=workspace)
                crops.append(case.signature)
            crops += [reference.png for reference in case.references]
            image_hashes[signer] = [pixel_hash(read_grey(crop)) for crop in crops]
        # A copy of a reference leaves a review open.
        inkproof.verify(references[0], signer=signer, workspace=workspace)
        inkproof.review_settings(keep_days=36_500, workspace=workspace)
        (root / "image-hashes.json").write_text(json.dumps(image_hashes))

    def run_interrupted_batch():
        import inkproof
        from inkproof.api.batch_journal import Journal

        append_row = Journal.add

        def append_row_or_exit(journal, row):
            if sum(1 for _ in journal.answers()) == JOURNALED_ROW_COUNT:
                os._exit(9)
            append_row(journal, row)

        Journal.add = append_row_or_exit
        inkproof.verify_batch(root / "day.csv", root / "day-verdicts.csv", workspace=workspace)

    def record_cases():
        import inkproof

        records = inkproof.list_decisions(workspace=workspace)
        cases = [inkproof.show_decision(record.decision, workspace=workspace) for record in records]
        (root / "cases.json").write_text(json.dumps([c.model_dump(mode="json") for c in cases]))

    assert run_forked(enrol_and_review) == 0
    options = [f"--set={setting}" for setting in ENROLLED_RUN_SETTINGS]
    schedule = "weekly", "enrolled", "--cron", "0 3 * * 1", "--config", root / "settings.yaml"
    run_command(root, "schedule", "create", *schedule, *options)
    run_command(root, "schedule", "run", "weekly")
    run_command(root, "models", "promote", 1, "--force", "--reason", "a pilot")
    run_command(root, "calibrate", root / "people", "--false-accept", 20, "--false-reject", 20)
    run_command(root, "models", "promote", 2, "--force", "--reason", "calibrated")
    record_model_outputs(root, [1, 2])

    rows = [
        [f"crops/{writer}-genuine-4.png", signer, f"{signer}-cheque"]
        for signer, writer in CUSTOMERS.items()
    ]
    write_csv(root / "day.csv", [["questioned", "signer", "item"], *rows])
    assert run_forked(run_interrupted_batch) == 9
    assert run_forked(record_cases) == 0
    return {
        "decisions": json.loads((root / "cases.json").read_text()),
        "image_hashes": json.loads((root / "image-hashes.json").read_text()),
        "reviews": run_command(root, "reviews", "list")["reviews"],
    }


def populate_workspace(commit, root):
    outputs = {"4be5009": populate_4be5009, "ce6a0f5": populate_ce6a0f5}[commit](root)
    outputs["models"] = run_command(root, "models", "list")
    outputs["signers"] = run_command(root, "signers", "list")
    outputs["schedules"] = run_command(root, "schedule", "list")["schedules"]
    (root / WORKSPACE).rename(root / "workspace")
    (root / "outputs.json").write_text(json.dumps(outputs))


if __name__ == "__main__":
    from pipelines.environment import isolate

    isolate()
    for library in PRELOADED_LIBRARIES:
        __import__(library)
    gc.freeze()
    populate_workspace(sys.argv[1], Path(sys.argv[2]))
