"""The step that validates the data before any training."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Manifest, Samples
from sigmodels.data.validation import (
    DataValidationError,
    ValidationConfig,
    ValidationResult,
    select_usable_samples,
)
from steps.provenance import compute_code_hash
from steps.tracking import track_step


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def validate(
    manifest: Manifest, config: ValidationConfig
) -> tuple[Annotated[Samples, "signatures"], Annotated[ValidationResult, "findings"]]:
    """Exclude unusable and duplicate files, and run the expectation suite."""
    with track_step("Validating", config) as run:
        # Importing Great Expectations takes seconds, which a cached run saves.
        from steps.expectations import run_expectations

        signatures, result = select_usable_samples(manifest)
        run.log_metrics(result.total)
        run.log_metrics({"rejected": len(result.rejected), "duplicates": len(result.repeats)})
        run.log_file("findings.json", result.model_dump_json(indent=1))
        with run.log_directory("data_docs") as data_docs:
            failures = run_expectations(manifest, config, data_docs)
        if failures:
            raise DataValidationError("\n".join(failures), result)
        return signatures, result
