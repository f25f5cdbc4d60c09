"""Access to a cluster's API, Secrets and servers. No password is written to the local disk."""

import base64
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import fsspec
from kubernetes import client, config
from urllib3.exceptions import HTTPError

from pipelines.environment import authenticate_mlflow
from pipelines.stacks.definition import STACK_VARIABLE, Addresses, StackDefinition
from sigmodels.errors import InkproofError
from sigmodels.registry.model_store import ModelStore

SERVERS_SECRET = "inkproof-servers"
"""The Secret with the passwords of all server accounts."""
CLIENTS_SECRET = "inkproof-clients"
"""The Secret whose keys are `CREDENTIAL_VARIABLES`."""
SIGNERS_SECRET = "inkproof-signers"
"""The Secret with the URL of the signers' database. Of the pipeline's pods, schedules get it."""
CREDENTIAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "ZENML_STORE_USERNAME",
    "ZENML_STORE_PASSWORD",
)
CREDENTIAL_PREFIX = "INKPROOF_"
"""Their prefix in a pod that runs the `inkproof` command, which unsets the unprefixed names."""
ARTIFACTS_URI = "s3://artifacts"
REGION = "us-east-1"
TIMEOUT_SECONDS = 15


def create_core_api(stack: StackDefinition) -> Any:
    """Load the stack's context, or a pod's service account, as the default for all API clients."""
    try:
        if stack.context is None and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config()
        else:
            config.load_kube_config(context=stack.context)
    except config.ConfigException as error:
        raise InkproofError(f"There is no Kubernetes context to use: {error}") from None
    return client.CoreV1Api()


def pin_context(stack: StackDefinition) -> StackDefinition:
    """Fill in the current context, so that a later context switch cannot redirect a run."""
    create_core_api(stack)
    if stack.context or "KUBERNETES_SERVICE_HOST" in os.environ:
        return stack
    return stack.model_copy(update={"context": config.list_kube_config_contexts()[1]["name"]})


@contextmanager
def translate_api_errors(resource: str) -> Iterator[None]:
    """Convert Kubernetes API errors to an `InkproofError` that names `resource`."""
    try:
        yield
    except client.ApiException as error:
        reason = {404: "does not exist", 403: "is forbidden to you"}.get(error.status, error.reason)
        raise InkproofError(f"{resource}: {reason}.") from None
    except HTTPError as error:
        raise InkproofError(f"{resource}: the Kubernetes API is unreachable ({error}).") from None


def read_secret(stack: StackDefinition, name: str) -> dict[str, str]:
    with translate_api_errors(f"The Secret {stack.namespace}/{name}, which `stack secrets` makes"):
        secret = create_core_api(stack).read_namespaced_secret(
            name, stack.namespace, _request_timeout=TIMEOUT_SECONDS
        )
    return {key: base64.b64decode(value).decode() for key, value in secret.data.items()}


def read_credentials(stack: StackDefinition) -> dict[str, str]:
    """Return the value of each of `CREDENTIAL_VARIABLES`."""
    if STACK_VARIABLE in os.environ:
        return {name: os.environ[CREDENTIAL_PREFIX + name] for name in CREDENTIAL_VARIABLES}
    return read_secret(stack, CLIENTS_SECRET)


def build_server_variables(addresses: Addresses) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": addresses.s3,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "MLFLOW_TRACKING_URI": addresses.mlflow,
        "ZENML_DISABLE_CREDENTIALS_DISK_CACHING": "true",
        "ZENML_STORE_TYPE": "rest",
        "ZENML_STORE_URL": addresses.zenml,
    }


def connect_model_store(stack: StackDefinition, credentials: Mapping[str, str]) -> ModelStore:
    """Make the cluster's S3 server fsspec's default, and return the cluster's store."""
    fsspec.config.conf["s3"] = _build_s3_options(
        stack, credentials["AWS_ACCESS_KEY_ID"], credentials["AWS_SECRET_ACCESS_KEY"]
    )
    tracking_uri = authenticate_mlflow(
        stack.addresses.mlflow,
        credentials["MLFLOW_TRACKING_USERNAME"],
        credentials["MLFLOW_TRACKING_PASSWORD"],
    )
    return ModelStore(tracking_uri, ARTIFACTS_URI)


def open_admin_filesystem(stack: StackDefinition) -> Any:
    """Return an S3 file system with access to all buckets."""
    options = _build_s3_options(stack, "admin", read_secret(stack, SERVERS_SECRET)["s3-admin"])
    return fsspec.filesystem("s3", use_listings_cache=False, **options)


def _build_s3_options(stack: StackDefinition, key: str, secret: str) -> dict[str, Any]:
    return {
        "key": key,
        "secret": secret,
        "endpoint_url": stack.addresses.s3,
        "client_kwargs": {"region_name": REGION},
    }
