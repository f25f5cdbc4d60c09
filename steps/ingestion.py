"""The first steps. They are never cached, since the data may have changed."""

from typing import Annotated, Any

import yaml
from zenml import step

from sigmodels.data.manifest import Manifest
from sigmodels.data.sources import open_source
from sigmodels.storage.data_import import import_signatures, load_shared_manifest
from steps.provenance import compute_ingestion_code_hash
from steps.storage import get_blob_store
from steps.tracking import start_pipeline_run, track_step


@step(enable_cache=False)
def begin(config: dict[str, Any]) -> None:
    """Start the MLflow run and log its configuration."""
    run = start_pipeline_run()
    run.log_params(config)
    run.log_file("config.yaml", yaml.safe_dump(config, sort_keys=False))


@step(enable_cache=False)
def ingest(sources: list[str]) -> Annotated[Manifest, "manifest"]:
    """Store every signature file's pixels, and list the files by their hashes."""
    with track_step("Reading the images") as run:
        manifest = load_shared_manifest(sources, get_blob_store()) or import_signatures(
            [open_source(uri) for uri in sources],
            get_blob_store(),
            compute_ingestion_code_hash(),
            run.progress,
        )
        run.log_metrics({"files": len(manifest.entries), "stray_files": manifest.stray_files})
        run.log_file("manifest.json", manifest.model_dump_json(indent=1))
        return manifest
