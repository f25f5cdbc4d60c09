"""The download of the ImageNet weights, by the real client from a mock hub on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from sigmodels.errors import InkproofError
from sigmodels.files import compute_sha256
from sigmodels.inference import imagenet

PINNED_CONTENT = b"pinned weights"
REVISION = imagenet.REVISIONS[imagenet.RESNET]


class HubHandler(BaseHTTPRequestHandler):
    """Serves a repository whose main branch has moved past `REVISION`."""

    def do_HEAD(self):
        is_pinned = f"/resolve/{REVISION}/" in self.path
        content = PINNED_CONTENT if is_pinned else b"newer weights"
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", compute_sha256(content))
        self.send_header("X-Repo-Commit", REVISION if is_pinned else "0" * 40)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setitem(imagenet.SHA256, imagenet.RESNET, compute_sha256(PINNED_CONTENT))
        yield
        server.shutdown()


def test_a_new_upload_to_the_main_branch_is_ignored():
    assert imagenet.fetch_weights_file().read_bytes() == PINNED_CONTENT


def test_deleting_the_file_that_the_error_names_repairs_a_corrupt_cache():
    imagenet.fetch_weights_file().write_bytes(b"corrupt")
    with pytest.raises(InkproofError, match="Delete it to fetch it again") as error:
        imagenet.fetch_weights_file()
    Path(str(error.value).partition(" is not ")[0]).unlink()
    assert imagenet.fetch_weights_file().read_bytes() == PINNED_CONTENT
