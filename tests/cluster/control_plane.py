"""A real Kubernetes control plane on loopback: etcd, API server, controllers and scheduler."""

import json
import secrets
import subprocess

import requests

from tests.support.serving import find_free_port
from tests.support.waiting import wait_until

CONTROLLERS = (
    "clusterrole-aggregation,cronjob,deployment,disruption,garbagecollector,job,namespace,"
    "persistentvolume-binder,replicaset,resourcequota,serviceaccount,ttl-after-finished"
)


class ControlPlane:
    def __init__(self, tools, directory):
        self.tools = tools
        self.directory = directory
        self.port = find_free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self._token = secrets.token_hex(16)
        self.certificate = directory / "api.crt"
        self.kubeconfig = directory / "kubeconfig"
        self._processes = []
        self._session = requests.Session()

    def start(self):
        key = self.directory / "api.key"
        tokens = self.directory / "tokens.csv"
        subprocess.run(
            [
                *(self.tools / "bin/openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"),
                *("-keyout", key, "-out", self.certificate, "-subj", "/CN=kubernetes"),
                *("-addext", "subjectAltName=IP:127.0.0.1"),
            ],
            check=True,
            capture_output=True,
        )
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        server = {"server": self.url, "certificate-authority": str(self.certificate)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(kubeconfig))
        etcd, peers = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
        self._start_program(
            "etcd",
            data_dir=self.directory / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peers,
            unsafe_no_fsync="true",
        )
        self._start_program(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            endpoint_reconciler_type="none",
            authorization_mode="RBAC",
            token_auth_file=tokens,
            tls_cert_file=self.certificate,
            tls_private_key_file=key,
            service_account_issuer=self.url,
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range="10.0.0.0/24",
        )
        wait_until(lambda: self.call_api("GET", "/readyz").ok, "the API server")
        common = {"kubeconfig": self.kubeconfig, "secure_port": 0, "leader_elect": "false"}
        self._start_program("kube-controller-manager", controllers=CONTROLLERS, **common)
        self._start_program("kube-scheduler", **common)

    def stop(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def call_api(self, method, path, body=None, **query):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": f"application/{kind}"}
        return self._session.request(
            method,
            self.url + path,
            json=body,
            params=query,
            headers=headers,
            verify=self.certificate,
        )

    def run_kubectl(self, *arguments, check=True):
        command = [self.tools / "bin/kubectl", "--kubeconfig", self.kubeconfig, "-n", "inkproof"]
        cache = "--cache-dir", self.directory / "cache"
        result = subprocess.run([*command, *cache, *arguments], capture_output=True, text=True)
        assert not (check and result.returncode), result.stderr
        return result

    def list_pods(self, selector=""):
        return self.call_api("GET", "/api/v1/pods", labelSelector=selector).json()["items"]

    def _start_program(self, program, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        with (self.directory / f"{program}.log").open("wb") as log:
            command = [self.tools / "bin" / program, *flags]
            self._processes.append(subprocess.Popen(command, stdout=log, stderr=log))
