"""The active stack's registry, blobs and images, for use inside a step."""

import mlflow
from zenml.client import Client

from sigmodels.registry.model_store import ModelStore
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.images import ImageStore
from steps.provenance import compute_ingestion_code_hash


def get_model_store() -> ModelStore:
    return ModelStore(mlflow.get_tracking_uri(), Client().active_stack.artifact_store.path)


def get_blob_store() -> BlobStore:
    return get_model_store().blobs


def get_image_store() -> ImageStore:
    return ImageStore(get_blob_store(), compute_ingestion_code_hash())
