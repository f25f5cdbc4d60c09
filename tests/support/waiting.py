"""Polling a condition, with a timeout."""

import time
from contextlib import suppress

import requests


def wait_until(condition, description, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if result := condition():
                return result
        time.sleep(0.25)
    raise TimeoutError(f"Timed out after {timeout_seconds} s waiting for {description}")
