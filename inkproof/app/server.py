"""Running Streamlit in this process, with a fixed configuration and no outgoing requests."""

import os
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from streamlit import config, net_util
from streamlit.web import bootstrap

from inkproof import BadInputError, Client
from inkproof.api.serving import ChampionWatcher
from inkproof.app.identity import Authenticator, User

REFRESH_SECONDS = 5


@dataclass(frozen=True)
class Backend:
    """The state that all sessions share. Streamlit reruns the page at every click."""

    client: Client
    watcher: ChampionWatcher
    authenticator: Authenticator
    current: ClassVar["Backend"]

    def require_user(self) -> User:
        """A widget's callback must call this itself, as it runs before the page's own check."""
        if not (user := self.authenticator.get_user()):
            raise BadInputError("Your session has ended. Sign in again.")
        return user


def run_app(host: str, port: int, backend: Backend, on_started: Callable[[], None]) -> None:
    Backend.current = backend
    backend.watcher.start_polling(REFRESH_SECONDS)
    # To check a foreign origin, Streamlit would ask a site on the internet for our address.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    # The user's own Streamlit settings could disable the origin checks, or trust identity headers.
    config.get_config_files = lambda file_name: []
    for name in list(os.environ):
        if name.startswith("STREAMLIT_"):
            del os.environ[name]
    secrets_path = backend.authenticator.secrets_path
    options = {
        "browser.gatherUsageStats": False,
        "client.showErrorDetails": "none",
        "client.toolbarMode": "minimal",
        "logger.hideWelcomeMessage": True,
        "runner.magicEnabled": False,  # It parses the page with `ast`, in a thread.
        "runner.fastReruns": False,  # Otherwise a double click runs the page twice in parallel.
        "secrets.files": [str(secrets_path)] if secrets_path else [],
        "server.address": host,
        "server.allowedHosts": [] if backend.authenticator.requires_login else [host, "localhost"],
        "server.fileWatcherType": "none",
        "server.headless": True,
        "server.maxUploadSize": 50,
        "server.port": port,
        "theme.dark.primaryColor": "#5f76d8",
        "theme.light.primaryColor": "#283c8c",
    }

    def wait_until_listening() -> None:
        while True:
            try:
                socket.create_connection((host, port)).close()
                return on_started()
            except OSError:
                time.sleep(0.1)

    threading.Thread(target=wait_until_listening, daemon=True).start()
    bootstrap.load_config_options(options)
    bootstrap.run(str(Path(__file__).with_name("main.py")), False, [], options)
