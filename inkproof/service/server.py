"""Running the application in Uvicorn."""

import logging
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from inkproof.api.common import set_log_handler
from inkproof.service.uploads import HeaderTimeoutProtocol


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    set_log_handler(handler)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes invalid bodies.


def run_service(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        http=HeaderTimeoutProtocol,
        access_log=False,  # It would show the signer ids in paths.
        proxy_headers=False,  # A caller could write any text into its decisions' `caller`.
        log_level="warning",
        ws="none",
        timeout_keep_alive=75,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
