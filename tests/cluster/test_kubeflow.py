"""The requests sent to Kubeflow. Its API is a mock that records them and runs nothing."""

import json
import threading

import pytest
import yaml
from kfp import components

from tests.cluster.conftest import ROOT
from tests.cluster.test_kubernetes import GPU_STEPS
from tests.support.command import TINY_CONFIG
from tests.support.webhook import serve_webhook

HAS_ACTIVE_RUN = threading.Event()


@pytest.fixture(scope="module")
def request_bodies(cluster):
    def build_response(method, path, body):
        if "/recurringruns" in path and method == "GET":
            return {"recurringRuns": [{"recurring_run_id": "r"}]}
        if "/runs?" in path and HAS_ACTIVE_RUN.is_set():
            runs = [{"display_name": "training-1", "state": "RUNNING"}] if "second" in path else []
            return {"runs": runs, "next_page_token": "" if runs else "second"}
        return {"experiment_id": "e", "run_id": "r", "multi_user": False}

    cluster.run_kubectl("create", "namespace", "kubeflow")
    created = cluster.run_inkproof("stack", "secrets", ROOT / "infra/stacks/kubeflow.yaml")["made"]
    assert created == ["kubeflow/inkproof-clients", "kubeflow/inkproof-signers"]
    with serve_webhook(build_response) as (url, received):
        cluster.register_stack("kubeflow", f"kubeflow.address={url}")
        yield received


def load_pipeline(request, file):
    """Return the container and pod specifications. kfp raises if the pipeline is invalid."""
    spec = request["pipeline_spec"]
    file.write_text(yaml.safe_dump_all([spec["pipeline_spec"], spec["platform_spec"]]))
    pipeline = components.load_component_from_file(str(file))
    executors = spec["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    return pipeline.pipeline_spec.deployment_spec["executors"], executors


def test_the_compiled_pipeline_holds_the_gpu_the_memory_and_dev_shm(
    cluster, request_bodies, tmp_path
):
    options = "--stack", "kubeflow", "--config", TINY_CONFIG
    result = cluster.run_inkproof("train", "s3://signatures/people", *options, status=4)
    assert "is not running it" in result["error"]
    containers, pods = load_pipeline(request_bodies[-1], tmp_path / "training.yaml")
    names = {name: name.removeprefix("exec-").replace("-", "_") for name in containers}
    resources = {
        names[key]: dict(spec["container"]["resources"]) for key, spec in containers.items()
    }
    assert {name for name, limits in resources.items() if "accelerator" in limits} == GPU_STEPS
    generator = resources["train_generator"]
    assert generator["resourceMemoryLimit"] == "16Gi"
    assert generator["accelerator"]["resourceType"] == "nvidia.com/gpu"
    assert generator["accelerator"]["resourceCount"] == "1"
    (shared,) = pods["exec-train-generator"]["emptyDirMounts"]
    assert (shared["mountPath"], shared["medium"]) == ("/dev/shm", "Memory")
    tasks = request_bodies[-1]["pipeline_spec"]["pipeline_spec"]["root"]["dag"]["tasks"]
    assert tasks["train-generator"]["retryPolicy"]["backoffMaxDuration"] == "2592000s"
    assert "ZENML_STORE_API_TOKEN" not in json.dumps(request_bodies[-1])
    assert not [
        name
        for name, secret in cluster.passwords.items()
        if secret in json.dumps(request_bodies[-1])
    ]


def test_a_schedule_is_a_recurring_run_that_never_overlaps(cluster, request_bodies, tmp_path):
    arguments = "nightly", "s3://signatures/people", "--cron", "30 2 * * *", "--stack", "kubeflow"
    cluster.run_inkproof("schedule", "create", *arguments)
    assert request_bodies[-1]["trigger"]["cron_schedule"]["cron"] == "0 30 2 * * *"
    assert int(request_bodies[-1]["max_concurrency"]) == 1
    containers, _ = load_pipeline(request_bodies[-1], tmp_path / "schedule.yaml")
    command = list(containers["exec-run-schedule"]["container"]["command"])
    assert command[:4] == ["inkproof", "schedule", "run", "nightly"]
    cluster.run_inkproof("schedule", "delete", "nightly", "--stack", "kubeflow")
    assert request_bodies[-1] is None  # The request that deletes it has no body.


def test_a_run_on_a_later_page_of_the_list_is_seen(cluster, request_bodies):
    HAS_ACTIVE_RUN.set()
    try:
        result = cluster.run_inkproof("prune", "--dry-run", "--stack", "kubeflow", status=4)
    finally:
        HAS_ACTIVE_RUN.clear()
    assert "under way" in result["error"]
