"""Running `inkproof serve` or `inkproof app`, and calling the service."""

import json
import os
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import requests

from tests.support.command import start_inkproof

EXAMPLES = Path(__file__).parents[2] / "examples"
REFERENCES = sorted(EXAMPLES.glob("reference-*.png"))


@contextmanager
def run_server(command, *arguments, env=None, port=0):
    with tempfile.NamedTemporaryFile() as log:
        options = {"stderr": log, "env": os.environ | (env or {})}
        process = start_inkproof(command, "--port", port, "--json", *arguments, **options)
        try:
            announcement = json.loads(process.stdout.readline() or "{}")
            assert "url" in announcement, Path(log.name).read_text()
            yield SimpleNamespace(
                url=announcement["url"], process=process, log=Path(log.name).read_text
            )
        finally:
            process.kill()
            process.communicate()


def post_form(url, questioned=None, references=(), token=None, headers=None, **fields):
    """Post a multipart form. Each file is a path or bytes."""
    files = [("questioned", questioned), *(("reference", file) for file in references)]
    parts = [
        (field, (file.name, file.read_bytes()) if isinstance(file, Path) else ("file", file))
        for field, file in files
        if file
    ]
    bearer = {"Authorization": f"Bearer {token}"} if token else {}
    return requests.post(url, fields, files=parts, headers=bearer | (headers or {}))


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
