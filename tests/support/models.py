"""Builds and registers real models of known quality without running the pipeline."""

import shutil
from functools import cache

from sigmodels.data.manifest import Sample, Samples
from sigmodels.evaluation.calibration.fit import LimitsConfig, fit_rule
from sigmodels.evaluation.metrics.trials import score_trials
from sigmodels.files import compute_checksums
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING
from sigmodels.inference.bundle import Bundle
from sigmodels.registry.names import VERIFIER_MODEL_NAME
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from tests.support.signatures import make_dataset, make_scan

PREPROCESSING = OUTLINE_PREPROCESSING.model_copy(update={"height": 64, "width": 128})


@cache
def _calibrate_matcher(cells):
    trainer = MatcherTrainer(MatcherConfig(steps=0, cells=cells))
    dataset = make_dataset(10, 6, 6, PREPROCESSING, first=100)
    return trainer, fit_rule(score_trials(trainer.export(), dataset, (1, 3), 3), LimitsConfig())


def write_bundle(directory, cells=80, provenance="Made by a test."):
    """Write an untrained matcher's bundle. Fewer `cells` give a higher error rate."""
    trainer, rule = _calibrate_matcher(cells)
    trainer.save(directory)
    fields = {"trained_on": {}, "tuned_on": {}, "checksums": {}}
    bundle = Bundle(preprocessing=PREPROCESSING, rule=rule, provenance=provenance, **fields)
    bundle.with_scorer(trainer.export(), compute_checksums(directory)).write(directory)
    return directory


def register_bundle(model_store, directory):
    """Register a bundle without MLflow's pyfunc packaging, which takes seconds."""
    client = model_store.registry.client
    if not (experiment := client.get_experiment_by_name("inkproof")):
        client.create_experiment("inkproof", (model_store.workspace.mlflow / "artifacts").as_uri())
        experiment = client.get_experiment_by_name("inkproof")
    run = client.create_run(experiment.experiment_id).info
    client.log_artifacts(run.run_id, directory, f"{VERIFIER_MODEL_NAME}/artifacts/bundle")
    shutil.rmtree(directory)
    return model_store.registry.add_version(
        VERIFIER_MODEL_NAME, f"{run.artifact_uri}/{VERIFIER_MODEL_NAME}", run.run_id, {}
    )


def store_writers(store, writers=10, transform=lambda scan, label: scan):
    """Store five genuine and five forged scans per writer, and return their samples."""
    return Samples.from_samples(
        Sample(
            writer=f"set/{writer}",
            label=label,
            image=store.put(transform(make_scan(writer, index, label), label)),
        )
        for writer in range(1, writers + 1)
        for label in ("genuine", "forged")
        for index in range(5)
    )
