"""What a new cluster needs besides its manifests: Secrets, buckets and a read-only account."""

import json
import secrets
from http import HTTPStatus
from urllib.parse import quote

import requests
from kubernetes import client

from pipelines.stacks.access import (
    CLIENTS_SECRET,
    SERVERS_SECRET,
    SIGNERS_SECRET,
    TIMEOUT_SECONDS,
    create_core_api,
    open_admin_filesystem,
    read_secret,
    translate_api_errors,
)
from pipelines.stacks.definition import StackDefinition
from sigmodels.signers.database import URL_VARIABLE

BUCKETS = "artifacts", "mlflow", "signatures"
_PASSWORD_KEYS = (
    "postgres",
    "postgres-mlflow",
    "postgres-signers",
    "mlflow-admin",
    "mlflow-session",
    "mlflow-reader",
    "verify-token",
    "admin-token",
    "zenml-admin",
    "zenml-jwt",
    "s3-signing",
)
_S3_PERMISSIONS = {
    "admin": "Admin Read Write List Tagging",
    "mlflow": "Read:mlflow Write:mlflow List:mlflow",
    "pipeline": "Read:artifacts Write:artifacts List:artifacts Read:signatures List:signatures",
    "uploader": "Read:signatures Write:signatures List:signatures",
}


def create_secrets(stack: StackDefinition) -> list[str]:
    """Create the missing Secrets and return their names. An existing Secret is never changed."""
    core_api = create_core_api(stack)
    created_names = []

    def ensure_secret(namespace: str, name: str, content: dict[str, str]) -> None:
        with translate_api_errors(f"The namespace {namespace}"):
            try:
                body = {"metadata": {"name": name}, "stringData": content}
                core_api.create_namespaced_secret(namespace, body)
                created_names.append(f"{namespace}/{name}")
            except client.ApiException as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise

    ensure_secret(stack.namespace, SERVERS_SECRET, _generate_passwords())
    passwords = read_secret(stack, SERVERS_SECRET)
    credentials = {
        "AWS_ACCESS_KEY_ID": "pipeline",
        "AWS_SECRET_ACCESS_KEY": passwords["s3-pipeline"],
        "MLFLOW_TRACKING_USERNAME": "admin",
        "MLFLOW_TRACKING_PASSWORD": passwords["mlflow-admin"],
        "ZENML_STORE_USERNAME": "admin",
        "ZENML_STORE_PASSWORD": passwords["zenml-admin"],
    }
    user_info = f"signers:{quote(passwords['postgres-signers'], safe='')}"
    database_url = f"postgresql://{user_info}@postgres.{stack.namespace}.svc/signers"
    namespaces = [stack.namespace]
    if stack.orchestrator == "kubeflow":
        namespaces.append(stack.kubeflow.namespace)
    for namespace in namespaces:
        ensure_secret(namespace, CLIENTS_SECRET, credentials)
        ensure_secret(namespace, SIGNERS_SECRET, {URL_VARIABLE: database_url})
    return created_names


def create_buckets(stack: StackDefinition) -> None:
    filesystem = open_admin_filesystem(stack)
    for bucket in BUCKETS:
        if not filesystem.exists(bucket):
            filesystem.call_s3("create_bucket", Bucket=bucket)


def create_reader_account(stack: StackDefinition) -> None:
    """Create the read-only MLflow account with which the service polls the champion."""
    passwords = read_secret(stack, SERVERS_SECRET)
    response = requests.post(
        f"{stack.addresses.mlflow}/api/2.0/mlflow/users/create",
        json={"username": "reader", "password": passwords["mlflow-reader"]},
        auth=("admin", passwords["mlflow-admin"]),
        timeout=TIMEOUT_SECONDS,
    )
    if "RESOURCE_ALREADY_EXISTS" not in response.text:
        response.raise_for_status()


def _generate_passwords() -> dict[str, str]:
    keys = *_PASSWORD_KEYS, *(f"s3-{account}" for account in _S3_PERMISSIONS)
    passwords = {key: secrets.token_hex(24) for key in keys}
    identities = [
        {
            "name": account,
            "credentials": [{"accessKey": account, "secretKey": passwords[f"s3-{account}"]}],
            "actions": permissions.split(),
        }
        for account, permissions in _S3_PERMISSIONS.items()
    ]
    return passwords | {"s3.json": json.dumps({"identities": identities})}
