import json
import shutil
import subprocess

import pytest

from tests.cluster import images
from tests.support.serving import EXAMPLES

SCRIPT = """
import glob, json, os, subprocess, sys, time, requests
service = subprocess.Popen(["inkproof", "serve", "--json"], stdout=subprocess.PIPE)
url = json.loads(service.stdout.readline())["url"]
files = [("reference", open(path, "rb")) for path in glob.glob("/tmp/examples/reference-*")]
requests.post(url + "/v1/signers", {"signer": "a"}, files=files).raise_for_status()
questioned = {"questioned": open("/tmp/examples/genuine.png", "rb")}
response = requests.post(url + "/v1/verify", {"signer": "a"}, files=questioned)
facts = os.getuid(), os.access("/opt", os.W_OK), os.listdir("/sys/class/net")
print(json.dumps([response.json()["verdict"], *facts]))
"""


@pytest.mark.skipif(not images.ENABLED, reason="`make test-images` builds the images and runs it")
def test_the_service_image_answers_without_root_network_or_writable_root(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "tmp/examples")
    command = images.build_runc_command(
        "inkproof-service",
        "alone",
        tmp_path / "bundle",
        ["python", "-c", SCRIPT],
        {},
        {"/tmp": tmp_path / "tmp"},
        isolate_network=True,
    )
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr
    verdict, user, writable, devices = json.loads(result.stdout)
    assert (verdict, user, writable) == ("genuine", 10001, False)
    assert "lo" in devices
    assert "eth0" not in devices
