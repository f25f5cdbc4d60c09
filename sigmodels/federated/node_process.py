"""Runs `flower-supernode` until its standard input closes, which happens when the parent exits."""

import os
import signal
import threading

from flwr.supernode.cli import flower_supernode


def _terminate_on_eof() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_terminate_on_eof, daemon=True).start()
    flower_supernode()
