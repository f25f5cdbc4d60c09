"""Readiness checks of a cluster stack, which run before each pipeline."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import requests
from kubernetes import client
from kubernetes.utils import parse_quantity

from pipelines.stacks import pods
from pipelines.stacks.access import (
    TIMEOUT_SECONDS,
    connect_model_store,
    create_core_api,
    read_credentials,
    translate_api_errors,
)
from pipelines.stacks.definition import STACK_VARIABLE, CheckResult, StackDefinition
from sigmodels.errors import InkproofError

_CREDENTIALS_PART = "Kubernetes and the passwords"


def check_stack(stack: StackDefinition) -> list[CheckResult]:
    """Check every part of `stack`. If the credentials are unreadable, that is the only result."""
    try:
        credentials = read_credentials(stack)
    except InkproofError as error:
        return [CheckResult(part=_CREDENTIALS_PART, problem=str(error))]
    results = [
        CheckResult(part=_CREDENTIALS_PART, problem=None),
        _run_check("MLflow", _check_mlflow, stack, credentials),
        _run_check("ZenML", _check_zenml, stack, credentials),
        _run_check("S3", _check_s3, stack, credentials),
    ]
    if stack.orchestrator == "kubeflow":
        results.append(_run_check("Kubeflow", _check_kubeflow, stack))
    elif STACK_VARIABLE not in os.environ:  # A pod has its account, and may not list nodes.
        results.append(_run_check("Service accounts", _check_service_accounts, stack))
        results.append(_run_check("Nodes", _check_nodes, stack))
    return results


def are_servers_reachable(stack: StackDefinition) -> bool:
    """Return whether `stack` can be registered, which needs the servers but not the buckets."""
    try:
        credentials = read_credentials(stack)
        _check_mlflow(stack, credentials)
        _check_zenml(stack, credentials)
        _send_request(stack.addresses.s3, "/healthz")
    except InkproofError:
        return False
    return True


def require_ready(stack: StackDefinition) -> None:
    """Raise an error that lists the failed checks, if there are any."""
    results = check_stack(stack)
    if problems := [f"\n  {result.part}: {result.problem}" for result in results if result.problem]:
        raise InkproofError(f"The stack {stack.name} is not ready:{''.join(problems)}")


def _run_check(part: str, check: Callable[..., None], *arguments: object) -> CheckResult:
    try:
        check(*arguments)
    except InkproofError as error:
        return CheckResult(part=part, problem=str(error))
    return CheckResult(part=part, problem=None)


def _send_request(
    address: str, path: str, method: str = "GET", **options: Any
) -> requests.Response:
    try:
        return requests.request(method, address + path, timeout=TIMEOUT_SECONDS, **options)
    except requests.RequestException:
        raise InkproofError(f"{address} does not answer. Is its port forwarded?") from None


def _require_success(response: requests.Response) -> None:
    if not response.ok:
        raise InkproofError(f"{response.url} answers {response.status_code} {response.reason}.")


def _check_mlflow(stack: StackDefinition, credentials: Mapping[str, str]) -> None:
    auth = credentials["MLFLOW_TRACKING_USERNAME"], credentials["MLFLOW_TRACKING_PASSWORD"]
    path = "/api/2.0/mlflow/experiments/search?max_results=1"
    _require_success(_send_request(stack.addresses.mlflow, path, auth=auth))


def _check_zenml(stack: StackDefinition, credentials: Mapping[str, str]) -> None:
    form = {key: credentials[f"ZENML_STORE_{key.upper()}"] for key in ("username", "password")}
    _require_success(_send_request(stack.addresses.zenml, "/api/v1/login", "POST", data=form))


def _check_s3(stack: StackDefinition, credentials: Mapping[str, str]) -> None:
    _send_request(stack.addresses.s3, "/healthz")
    try:
        connect_model_store(stack, credentials).blobs["reachable"].write(b"")
    except OSError as error:
        message = f"s3://artifacts is not writable ({error}). Register the stack."
        raise InkproofError(message) from None


def _check_kubeflow(stack: StackDefinition) -> None:
    _require_success(_send_request(stack.kubeflow.address, "/apis/v2beta1/healthz"))


def _check_service_accounts(stack: StackDefinition) -> None:
    for name in pods.RUNNER_ACCOUNT, pods.STEP_ACCOUNT:
        with translate_api_errors(f"{stack.namespace}/{name}, from k8s/base"):
            create_core_api(stack).read_namespaced_service_account(name, stack.namespace)


def _check_nodes(stack: StackDefinition) -> None:
    if stack.training.autoscaled:
        return
    try:
        nodes = create_core_api(stack).list_node().items
    except client.ApiException:
        return  # Permission to start a run does not include permission to list nodes.
    required = pods.build_resources(stack.training)["requests"]
    for node in nodes:
        allocatable = node.status.allocatable or {}
        if all(
            parse_quantity(allocatable.get(name, 0)) >= parse_quantity(amount)
            for name, amount in required.items()
        ):
            return
    raise InkproofError(
        f"No node has {', '.join(f'{amount} {name}' for name, amount in required.items())}. "
        "Request less under `training`, or set training.autoscaled if nodes are added on demand."
    )
