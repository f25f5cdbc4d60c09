"""A fake container runtime, which runs a pod of Inkproof's image in a forked process."""

import os
import runpy
import socket
import sys

from tests.support.forking import configure_forked_process, run_main


def run_container(name, command, environment, root, log):
    from kubernetes.config import incluster_config

    os.setsid()
    configure_forked_process(environment, log, log)
    socket.gethostname = lambda: name
    incluster_config.SERVICE_TOKEN_FILENAME = f"{root}/account/token"
    incluster_config.SERVICE_CERT_FILENAME = f"{root}/account/ca.crt"
    makedirs = os.makedirs
    chdir = os.chdir
    os.makedirs = lambda path, *args, **kwargs: makedirs(
        root if path == "/app" else path, *args, **kwargs
    )
    os.chdir = lambda path: chdir(root if path == "/app" else path)
    chdir(root)
    if command[:2] == ["python", "-m"]:
        sys.argv = command[2:]
        runpy.run_module(command[2], run_name="__main__", alter_sys=True)
    else:
        run_main(command)
