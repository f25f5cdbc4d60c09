"""A fake kubelet, which runs each pod's command as a process.

All pods share one loopback address, which replaces every Service's name and 0.0.0.0. Each volume
is a directory, whose path replaces its mount path. With INKPROOF_TEST_IMAGES, the pods of
Inkproof's images run in containers, and have their volumes at the real mount paths.
"""

import base64
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import requests

from tests.cluster import container, images
from tests.support.forking import FORK_CONTEXT

NODE = "fake"
MAX_BACK_OFF_SECONDS = 16
CAPACITY = {"cpu": "64", "memory": "256Gi", "nvidia.com/gpu": "4", "pods": "110"}


class Kubelet:
    def __init__(self, plane, directory):
        self.address = f"127.{random.randrange(1, 255)}.{random.randrange(255)}.1"
        self._plane = plane
        self._directory = directory
        self._running = {}
        self._stopping = threading.Event()
        self._restarts = Counter()
        self._not_before = {}
        self._thread = threading.Thread(target=self._run_sync_loop, daemon=True)

    def start(self):
        call_api = self._plane.call_api
        call_api("POST", "/api/v1/nodes", {"metadata": {"name": NODE}})
        ready = [{"type": "Ready", "status": "True"}]
        status = {"capacity": CAPACITY, "allocatable": CAPACITY, "conditions": ready}
        call_api("PATCH", f"/api/v1/nodes/{NODE}/status", {"status": status})
        call_api("PATCH", f"/api/v1/nodes/{NODE}", {"spec": {"taints": None}})
        for number in range(3):
            spec = {
                "capacity": {"storage": "100Gi"},
                "accessModes": ["ReadWriteOnce"],
                "hostPath": {"path": str(self._directory / f"volume-{number}")},
            }
            call_api(
                "POST",
                "/api/v1/persistentvolumes",
                {"metadata": {"name": f"v{number}"}, "spec": spec},
            )
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()
        for pod in self._running.values():
            pod.send_signal(
                signal.SIGQUIT if pod.user else signal.SIGKILL
            )  # PostgreSQL frees its memory.
        if images.ENABLED:
            time.sleep(2)
            images.remove_containers()

    def read_log(self, pod):
        return (self._directory / f"{pod['metadata']['name']}.log").read_text()

    def get_environment(self, app):
        """Return the environment of a server's pod, for emulating `kubectl exec`."""
        (pod,) = (pod for name, pod in self._running.items() if name.startswith(f"{app}-"))
        return pod._environment

    def kill_pod(self, name):
        self._running[name].send_signal(signal.SIGKILL)

    def _run_sync_loop(self):
        unfinished = f"spec.nodeName={NODE},status.phase!=Succeeded,status.phase!=Failed"
        while not self._stopping.wait(0.3):
            response = self._plane.call_api("GET", "/api/v1/pods", fieldSelector=unfinished)
            for pod in response.json()["items"]:
                self._sync_pod(pod)

    def _sync_pod(self, pod):
        name = pod["metadata"]["name"]
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name}"

        def report_status(phase, state, ready=False):
            main = {"name": "main", "image": "", "imageID": "", "restartCount": 0, "ready": ready}
            status = {"phase": phase, "containerStatuses": [main | {"state": state}]}
            conditions = [
                condition
                for condition in pod["status"].get("conditions", [])
                if condition["type"] != "Ready"
            ]
            status["conditions"] = [*conditions, {"type": "Ready", "status": str(ready)}]
            self._plane.call_api("PATCH", f"{path}/status", {"status": status}).raise_for_status()

        if name not in self._running and "deletionTimestamp" in pod["metadata"]:
            self._plane.call_api("DELETE", path, gracePeriodSeconds=0)
            return
        if time.monotonic() < self._not_before.get(name, 0):
            return
        if name not in self._running:
            with suppress(_MissingResourceError):  # As a kubelet does, wait for a Secret.
                self._running[name] = _Pod(pod, self._plane, self._directory, self.address)
                report_status("Running", {"running": {}})
            return
        process = self._running[name]
        code = process.get_exit_code()
        if code is not None and pod["spec"]["restartPolicy"] == "Always":
            back_off = min(2 ** self._restarts[name], MAX_BACK_OFF_SECONDS)
            self._not_before[name] = time.monotonic() + back_off
            self._restarts[name] += 1
            report_status("Running", {"waiting": {"reason": "CrashLoopBackOff"}})
            del self._running[name]
        elif code is not None:
            termination = {
                "exitCode": code,
                "finishedAt": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            }
            report_status("Failed" if code else "Succeeded", {"terminated": termination})
            del self._running[name]
            if "deletionTimestamp" in pod["metadata"]:
                self._plane.call_api("DELETE", path, gracePeriodSeconds=0)
        elif "deletionTimestamp" in pod["metadata"]:
            process.send_signal(signal.SIGTERM)
        elif not pod["status"]["containerStatuses"][0]["ready"] and process.is_ready():
            report_status("Running", {"running": {}}, ready=True)


class _MissingResourceError(Exception):
    pass


class _Pod:
    def __init__(self, pod, plane, directory, address):
        self._plane = plane
        self._address = address
        name = pod["metadata"]["name"]
        self._namespace = f"/api/v1/namespaces/{pod['metadata']['namespace']}"
        spec = pod["spec"]
        (main,) = spec["containers"]
        root = directory / name[-20:]
        log = directory / f"{name}.log"
        self._probe = main.get("readinessProbe")
        self._paths = {}
        # Only PostgreSQL refuses to run as root, and other users may not be able to read Python.
        is_postgres = main["image"].startswith("postgres") and os.geteuid() == 0
        self.user = "nobody" if is_postgres else None
        volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        for mount in main.get("volumeMounts", []):
            host_path = self._mount_volume(volumes[mount["name"]], root, spec["serviceAccountName"])
            self._paths[mount["mountPath"]] = str(host_path)
            if self.user:
                shutil.chown(host_path, self.user)

        self._image = main["image"].partition(":")[0].rpartition("/")[2]
        self._is_containerized = images.ENABLED and self._image in images.IMAGES
        programs = plane.tools / "zenml" if "zenml-server" in main["image"] else Path(sys.prefix)
        self._environment = {
            "PATH": f"{programs}/bin:{plane.tools}/bin:/usr/bin:/bin",
            "HOME": self._paths["/tmp"],
            "TMPDIR": self._paths["/tmp"],
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "HF_HUB_OFFLINE": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(plane.port),
            **{key: self._rewrite_addresses(value) for key, value in self._iter_variables(main)},
        }
        command = [*main["command"], *main.get("args", [])]
        command = [self._rewrite_addresses(part).replace("127.0.0.1", address) for part in command]
        if self._is_containerized:
            variables = {
                key: value
                for key, value in self._environment.items()
                if key not in {"PATH", "HOME", "TMPDIR", "HF_HOME", "HF_HUB_OFFLINE"}
            }
            self._bundle = root / "bundle"
            command = images.build_runc_command(
                self._image, name, self._bundle, command, variables, self._paths
            )
            self._container = command[-1]
        if command[0] in {"python", "inkproof"}:
            arguments = name, command, self._environment, str(root), str(log)
            self._process = FORK_CONTEXT.Process(target=container.run_container, args=arguments)
            self._process.start()
        else:
            with log.open("wb") as sink:
                self._process = subprocess.Popen(
                    command,
                    env=self._environment,
                    cwd=self._paths["/tmp"],
                    user=self.user,
                    stdout=sink,
                    stderr=sink,
                    start_new_session=True,
                )

    def get_exit_code(self):
        process = self._process
        code = process.poll() if isinstance(process, subprocess.Popen) else process.exitcode
        return 128 - code if code is not None and code < 0 else code

    def send_signal(self, number):
        if self._is_containerized:
            state = "--root", self._bundle / "state"
            subprocess.run(
                ["runc", *state, "kill", self._container, str(int(number))], capture_output=True
            )
            return
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def is_ready(self):
        if not self._probe:
            return True
        if command := self._probe.get("exec", {}).get("command"):
            return not subprocess.run(
                command, env=self._environment, capture_output=True
            ).returncode
        with suppress(requests.RequestException):
            url = "http://{}:{port}{path}".format(self._address, **self._probe["httpGet"])
            return requests.get(url, timeout=2).ok
        return False

    def _rewrite_addresses(self, text):
        text = re.sub(r"0\.0\.0\.0|\w+\.inkproof\.svc", self._address, text)
        if self._is_containerized:
            return text
        mounts = rf"(?<![\w/])({'|'.join(self._paths)})(?!\w)"
        return re.sub(mounts, lambda match: self._paths[match[0]], text)

    def _read_data(self, kind, name):
        if not (response := self._plane.call_api("GET", f"{self._namespace}/{kind}/{name}")).ok:
            raise _MissingResourceError
        data = response.json()["data"]
        return {
            key: base64.b64decode(value).decode() if kind == "secrets" else value
            for key, value in data.items()
        }

    def _iter_variables(self, main):
        for source in main.get("envFrom", []):
            for key, value in self._read_data("secrets", source["secretRef"]["name"]).items():
                yield source.get("prefix", "") + key, value
        for variable in main.get("env", []):
            if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
                yield variable["name"], self._read_data("secrets", secret["name"])[secret["key"]]
            else:
                yield variable["name"], variable.get("value", "")

    def _mount_volume(self, volume, root, account):
        host_path = root / volume["name"]
        files = {}
        if claim := volume.get("persistentVolumeClaim"):
            host_path = root.parent / f"claim-{claim['claimName']}"
        elif secret := volume.get("secret"):
            data = self._read_data("secrets", secret["secretName"])
            files = {item["path"]: data[item["key"]] for item in secret["items"]}
        elif "configMap" in volume:
            files = self._read_data("configmaps", volume["configMap"]["name"])
        elif "projected" in volume:
            path = f"{self._namespace}/serviceaccounts/{account}/token"
            token = self._plane.call_api("POST", path, {"spec": {}}).json()["status"]["token"]
            host_path = root / "account"
            files = {"token": token, "ca.crt": self._plane.certificate.read_text()}
        host_path.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (host_path / name).write_text(content)
        return host_path
