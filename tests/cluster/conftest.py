import base64
import os
import shutil
import tempfile
from functools import cached_property, partial
from pathlib import Path

import fsspec
import pytest
import requests

from sigmodels.inference.imagenet import fetch_weights_file
from tests.cluster.control_plane import ControlPlane
from tests.cluster.kubelet import Kubelet
from tests.support.command import start_inkproof
from tests.support.forking import run_inkproof
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
PORTS = {"mlflow": 5000, "zenml": 8237, "s3": 8333}


class Cluster:
    """A cluster as its operator sees it, set up according to docs/kubernetes.md."""

    def __init__(self, plane, kubelet, directory):
        self.plane = plane
        self.kubelet = kubelet
        self.run_kubectl = plane.run_kubectl
        self.urls = {name: f"http://{kubelet.address}:{port}" for name, port in PORTS.items()}
        self.env = os.environ | {
            "AWS_EC2_METADATA_DISABLED": "true",
            "INKPROOF_HOME": str(directory / "workspace"),
            "KUBECONFIG": str(plane.kubeconfig),
        }

    @cached_property
    def passwords(self):
        path = "/api/v1/namespaces/inkproof/secrets/inkproof-servers"
        data = self.plane.call_api("GET", path).json()["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    @property
    def database_env(self):
        """The variables with which a command uses the cluster's signers' database."""
        return {
            "INKPROOF_DATABASE_URL": f"postgresql://signers@{self.kubelet.address}/signers",
            "PGPASSWORD": self.passwords["postgres-signers"],
        }

    def run_inkproof(self, *arguments, status=0, env=None):
        """Run the command with the additional variables `env`, and return its JSON output."""
        return run_inkproof(*arguments, "--json", env=self.env | (env or {}), status=status).json

    def start_inkproof(self, *arguments):
        return start_inkproof(*arguments, "--json", env=self.env)

    def register_stack(self, name, *assignments, status=0):
        addresses = [f"addresses.{server}={url}" for server, url in self.urls.items()]
        options = [f"--set={assignment}" for assignment in (*addresses, *assignments)]
        file = ROOT / f"infra/stacks/{name}.yaml"
        return self.run_inkproof("stack", "register", file, *options, status=status)

    def open_s3(self, account):
        return fsspec.filesystem(
            "s3",
            endpoint_url=self.urls["s3"],
            key=account,
            secret=self.passwords[f"s3-{account}"],
            client_kwargs={"region_name": "us-east-1"},
            use_listings_cache=False,
        )

    def call_mlflow(self, path, body=None, **query):
        url = f"{self.urls['mlflow']}/api/2.0/mlflow/{path}"
        auth = "admin", self.passwords["mlflow-admin"]
        method = "POST" if body else "GET"
        return requests.request(method, url, params=query, json=body, auth=auth).json()

    def list_step_runs(self, step):
        """Return the step's MLflow runs, newest first."""
        body = {"experiment_ids": ["1"], "filter": f"attributes.run_name = '{step}'"}
        return self.call_mlflow("runs/search", body).get("runs", [])

    def wait_until_idle(self):
        def is_idle():
            pods = self.plane.list_pods("inkproof/role")
            return all(pod["status"]["phase"] in {"Succeeded", "Failed"} for pod in pods)

        wait_until(is_idle, "the pipeline's pods to end", 900)

    def is_ready(self, server):
        """A terminating pod can answer for its successor, as all pods share one address."""
        pods = self.plane.list_pods(f"app={server}")
        return pods and all(
            "deletionTimestamp" not in pod["metadata"]
            and any(status["ready"] for status in pod["status"].get("containerStatuses", []))
            for pod in pods
        )

    def wait_until_ready(self, *servers):
        for server in servers:
            try:
                wait_until(partial(self.is_ready, server), server)
            except TimeoutError:
                logs = list(map(self.kubelet.read_log, self.plane.list_pods(f"app={server}")))
                pytest.fail(f"{server} is not ready: {logs}")


@pytest.fixture(scope="session")
def tools():
    return Path(os.environ["INKPROOF_CLUSTER_TOOLS"])


@pytest.fixture(scope="session")
def cluster(tools):
    fetch_weights_file()  # The real image contains these weights.
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", OMP_NUM_THREADS="1")
    directory = Path(tempfile.mkdtemp(prefix="inkproof-"))  # Short enough for PostgreSQL's socket.
    directory.chmod(0o711)
    plane = ControlPlane(tools, directory)
    kubelet = Kubelet(plane, directory)
    try:
        plane.start()
        kubelet.start()
        cluster = Cluster(plane, kubelet, directory)
        cluster.apply_result = plane.run_kubectl("apply", "-k", ROOT / "k8s/overlays/gpu")
        plane.run_kubectl("scale", "deployment/verifier", "--replicas=0")  # Until a test needs it.
        cluster.run_inkproof("stack", "secrets", ROOT / "infra/stacks/kubernetes.yaml")
        cluster.wait_until_ready("postgres", "s3", "zenml", "mlflow")
        cluster.register_stack("kubernetes")
        yield cluster
    finally:
        kubelet.stop()
        plane.stop()
        if "INKPROOF_KEEP_CLUSTER_LOGS" not in os.environ:
            shutil.rmtree(directory, ignore_errors=True)
