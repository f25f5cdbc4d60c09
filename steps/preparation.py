"""Splits the writers and preprocesses their scans."""

import json
from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import HoldoutSet, Manifest, Samples
from sigmodels.data.splits import SPLITS, SplitConfig, SplitLedger
from sigmodels.data.validation import SignatureCounts, select_unambiguous_samples
from sigmodels.imaging.preprocessing import PreprocessingConfig
from steps.provenance import compute_code_hash
from steps.storage import get_blob_store, get_image_store
from steps.tracking import track_step


def compute_cache_key() -> str:
    """Hash the code that this module's steps depend on."""
    return compute_code_hash(__name__)


@step(enable_cache=False)
def split_writers(
    signatures: Samples, config: SplitConfig, as_sites: bool = False
) -> tuple[
    Annotated[Samples, "train"],
    Annotated[Samples, "validation"],
    Annotated[Samples, "test"],
    Annotated[HoldoutSet, "holdout"],
    Annotated[dict[str, str], "datasets"],
]:
    """Assign new writers to splits. It is not cached, because other runs update the ledger.

    Args:
        signatures: All validated samples.
        config: The split fractions.
        as_sites: Whether to split each data set separately, as a federation's sites do.

    Returns:
        The three splits, the test split as a holdout set, and a data set key for each training
        and validation writer.
    """
    ledger = SplitLedger()
    splits: list[Samples] = []

    def update_ledger(stored: bytes | None) -> bytes:
        nonlocal ledger, splits
        ledger = SplitLedger.model_validate_json(stored or "{}")
        for part in signatures.group_by_dataset().values() if as_sites else [signatures]:
            ledger = ledger.with_writers(part, config)
        # If a split is invalid, this raises before the ledger is stored.
        splits = [ledger.select_split(signatures, split) for split in SPLITS]
        return ledger.model_dump_json().encode()

    with track_step("Splitting the writers", config) as run:
        get_blob_store()["ledger.json"].update(update_ledger)
        train, validation, test = splits
        run.log_metrics(dict(zip(SPLITS, map(SignatureCounts.from_samples, splits), strict=True)))
        ids = {sample.writer: ledger.id_by_image[sample.image] for sample in signatures.samples}
        roster = {name: {"id": key, "side": ledger.sides[key]} for name, key in ids.items()}
        run.log_file("writers.json", json.dumps(roster, indent=1, ensure_ascii=False))
        datasets = {ids[sample.writer]: sample.dataset for sample in signatures.samples}
        holdout = HoldoutSet(
            scans=test, datasets={writer: datasets[writer] for writer in test.group_by_writer()}
        )
        # A data set's key is its first writer's id, so that renaming it does not change training.
        writers = sorted({*train.group_by_writer(), *validation.group_by_writer()})
        first_writers = {datasets[writer]: writer for writer in reversed(writers)}
        dataset_keys = {writer: first_writers[datasets[writer]] for writer in writers}
        return train, validation, test, holdout, dataset_keys


@step(enable_cache=False)
def read_holdout(manifest: Manifest) -> Annotated[HoldoutSet, "holdout"]:
    """Read the labelled set that decides the promotion in place of the test split."""
    with track_step("Checking the set to judge on"):
        return HoldoutSet.from_samples(select_unambiguous_samples(manifest)[0])


@step(name="extract", cache_policy=CachePolicy(cache_func=compute_cache_key))
def preprocess_scans(
    scans: Samples, preprocessing: PreprocessingConfig, purpose: str
) -> Annotated[Samples, "pictures"]:
    """Preprocess each scan, and also its bitonal version if `purpose` is training or validation."""
    with track_step(f"Extracting {preprocessing.kind} for {purpose}", preprocessing) as run:
        bitonal = purpose in {"training", "validation"}
        return get_image_store().preprocess_samples(scans, preprocessing, bitonal, run.progress)
