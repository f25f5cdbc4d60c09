"""The `inkproof` command in a process forked from one that has imported the libraries.

Importing them is most of a tiny run. What depends on a cold start, such as the environment that a
library reads on import, needs `tests.support.command` instead.
"""

import gc
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from tests.support.command import TIMEOUT_SECONDS, CommandResult

FORK_CONTEXT = multiprocessing.get_context("forkserver")
FORK_CONTEXT.set_forkserver_preload(
    [
        *("boto3", "cv2", "great_expectations", "kubernetes", "matplotlib.figure", "s3fs"),
        *("scipy.stats", "skimage.morphology", "sklearn.ensemble", "timm", "torch._dynamo"),
        *("mlflow.pyfunc", "mlflow.store.model_registry.sqlalchemy_store"),
        *("mlflow.store.tracking.sqlalchemy_store", "zenml.client", "zenml.zen_stores.schemas"),
    ]
)


def configure_forked_process(environment, stdout_path, stderr_path):
    from kubernetes.config import kube_config

    gc.freeze()  # Otherwise a garbage collection copies every page that the fork shares.
    kube_config.KUBE_CONFIG_DEFAULT_LOCATION = environment.get("KUBECONFIG", "")
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    for descriptor, path in (1, stdout_path), (2, stderr_path):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)


def run_main(command):
    from inkproof.cli import main

    sys.argv = command
    main()


def _run_child(command, environment, stdout_path, stderr_path):
    configure_forked_process(environment, stdout_path, stderr_path)
    run_main(command)


def run_inkproof(*arguments, status=0, env=os.environ):
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "stdout"), Path(directory, "stderr")
        command = ["inkproof", *map(str, arguments)]
        process = FORK_CONTEXT.Process(target=_run_child, args=(command, dict(env), *paths))
        process.start()
        try:
            process.join(TIMEOUT_SECONDS)
        finally:
            process.kill()
        return CommandResult(process.exitcode, *(path.read_text() for path in paths)).assert_status(
            status
        )
