"""Backup of a cluster's state into a directory, and its restoration."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import IO

from pipelines.stacks.access import (
    CLIENTS_SECRET,
    SERVERS_SECRET,
    open_admin_filesystem,
    read_secret,
)
from pipelines.stacks.definition import StackDefinition
from pipelines.stacks.provisioning import BUCKETS
from sigmodels.errors import BadInputError, InkproofError
from sigmodels.files import open_atomic, write_atomic

DATABASES = "mlflow", "signers"
ZENML_FILE = "zenml.db"
SECRETS_FILE = "secrets.json"
"""Written last, so its presence marks a complete backup."""
_TOMBSTONE_TABLE = "erased_signers"
"""Neither dumped nor dropped. On opening the database, Inkproof erases those signers again."""
_RESTORE_DATABASE = f"""
script=$(mktemp)
trap 'rm -f "$script"' EXIT
pg_restore --clean --if-exists --file="$script"
psql -Upostgres --single-transaction --set=ON_ERROR_STOP=1 --file=- --file="$script" "$0" <<'SQL'
SELECT format('DROP TABLE %I CASCADE', tablename) FROM pg_tables
WHERE schemaname = 'public' AND tablename <> '{_TOMBSTONE_TABLE}' \\gexec
SQL
"""
"""Runs in PostgreSQL's pod. `--clean` alone would leave the tables of a newer schema behind."""
_COPY_ZENML = """
import os, shutil, sqlite3, sys, tempfile
live = os.environ["ZENML_CONFIG_PATH"] + "/local_stores/default_zen_store/zenml.db"
os.stat(live)
with tempfile.NamedTemporaryFile() as copy:
    if sys.argv[1] == "out":
        sqlite3.connect(live, timeout=60).backup(sqlite3.connect(copy.name))
        shutil.copyfileobj(copy, sys.stdout.buffer)
    else:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        sqlite3.connect(copy.name).backup(sqlite3.connect(live, timeout=60))
"""
"""Runs in ZenML's pod. Unlike a file copy, SQLite's backup API takes the database locks."""


def create_backup(stack: StackDefinition, directory: Path) -> None:
    """Write the databases, buckets and Secrets into `directory`, which must be empty or absent."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise BadInputError(f"{directory} is not an empty directory.")
    for name in DATABASES:
        with open_atomic(directory / f"{name}.dump") as file:
            command = ["pg_dump", "-Upostgres", "-Fc", f"--exclude-table={_TOMBSTONE_TABLE}", name]
            _execute_in_pod(stack, "postgres", command, stdout=file)
    with open_atomic(directory / ZENML_FILE) as file:
        _execute_in_pod(stack, "zenml", ["python", "-c", _COPY_ZENML, "out"], stdout=file)
    filesystem = open_admin_filesystem(stack)
    keys = (key for bucket in BUCKETS for key in filesystem.find(bucket) if not key.endswith("/"))
    for key in keys:
        if ".." in Path(key).parts:
            raise InkproofError(f"The object key {key} is not a valid file path. Rename it.")
        with open_atomic(directory / "buckets" / key) as file, filesystem.open(key) as content:
            shutil.copyfileobj(content, file)
    secrets = [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": stack.namespace},
            "stringData": read_secret(stack, name),
        }
        for name in (SERVERS_SECRET, CLIENTS_SECRET)
    ]
    manifest = {"apiVersion": "v1", "kind": "List", "items": secrets}
    write_atomic(directory / SECRETS_FILE, json.dumps(manifest).encode())


def restore_backup(stack: StackDefinition, directory: Path) -> None:
    """Replace the databases and buckets with the backup in `directory`. This is idempotent."""
    secrets_path = directory / SECRETS_FILE
    if not secrets_path.is_file():
        raise BadInputError(f"{directory} is not a complete backup: it has no {SECRETS_FILE}.")
    passwords = json.loads(secrets_path.read_bytes())["items"][0]["stringData"]
    if passwords != read_secret(stack, SERVERS_SECRET):
        raise BadInputError(
            "The cluster's passwords differ from the backup's. On a new cluster, run "
            f"`kubectl create -f {secrets_path}` before `stack secrets`."
        )
    for name in DATABASES:
        with (directory / f"{name}.dump").open("rb") as file:
            _execute_in_pod(stack, "postgres", ["sh", "-ec", _RESTORE_DATABASE, name], stdin=file)
    with (directory / ZENML_FILE).open("rb") as file:
        _execute_in_pod(stack, "zenml", ["python", "-c", _COPY_ZENML, "in"], stdin=file)
    filesystem = open_admin_filesystem(stack)
    root = directory / "buckets"
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
    for key, path in paths.items():
        filesystem.put_file(str(path), key)
    for key in {key for bucket in BUCKETS for key in filesystem.find(bucket)} - paths.keys():
        filesystem.rm_file(key)


def restart_servers(stack: StackDefinition) -> None:
    """Restart the servers and wait for them. The service comes last, as it needs the registry."""
    for names in ["deployment/zenml", "deployment/mlflow"], ["deployment/verifier"]:
        _run_kubectl(stack, ["rollout", "restart", *names])
        _run_kubectl(stack, ["rollout", "status", *names, "--timeout=10m"])


def _execute_in_pod(
    stack: StackDefinition, deployment: str, command: list[str], **streams: IO[bytes]
) -> None:
    options = ["--stdin"] if "stdin" in streams else []
    _run_kubectl(stack, ["exec", *options, f"deployment/{deployment}", "--", *command], **streams)


def _run_kubectl(
    stack: StackDefinition,
    arguments: list[str],
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.DEVNULL,
) -> None:
    command = ["kubectl", f"--namespace={stack.namespace}"]
    if stack.context:
        command.append(f"--context={stack.context}")
    try:
        result = subprocess.run(
            command + arguments, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE
        )
    except FileNotFoundError:
        raise InkproofError("Backup and restore need kubectl, which is not on PATH.") from None
    if result.returncode:
        stderr = result.stderr.decode(errors="replace")
        raise InkproofError(f"kubectl {' '.join(arguments[:3])} failed: {stderr}")
