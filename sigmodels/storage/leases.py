"""Leases that keep pruning and erasure from deleting the images of a run being submitted.

Each party writes its lease before it looks for the other's, so at least one sees the other. A
lease is an empty blob, which fits on a full disk, and it expires if its holder dies.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from sigmodels.errors import InkproofError
from sigmodels.storage.blobs import Blob, BlobStore

RENEWAL_SECONDS = 15
EXPIRY_SECONDS = 120
STORAGE_LEASES = "leases/storing"
DELETION_LEASES = "leases/deleting"


@contextmanager
def acquire_storage_lease(blobs: BlobStore) -> Iterator[None]:
    """Hold a shared lease for storing images, after waiting for any deletion to finish."""
    with _hold_lease(blobs, STORAGE_LEASES) as lease:
        while _has_active_lease(blobs, DELETION_LEASES, lease):
            time.sleep(1)
        yield


@contextmanager
def acquire_deletion_lease(blobs: BlobStore) -> Iterator[None]:
    """Hold a lease for deleting images, or raise if a storage lease is active."""
    with _hold_lease(blobs, DELETION_LEASES) as lease:
        if _has_active_lease(blobs, STORAGE_LEASES, lease):
            raise InkproofError(
                "Another command is using this stack's images. Try again when it has ended or, if "
                f"it was killed, in {EXPIRY_SECONDS // 60} minutes."
            )
        yield


def _has_active_lease(blobs: BlobStore, directory: str, held_lease: Blob) -> bool:
    """Delete expired leases. `held_lease` gives the store's time, as holders' clocks may differ."""
    now = held_lease.get_modified_time()
    for name in blobs.list_sizes(directory):
        with suppress(FileNotFoundError):
            if (now - blobs[name].get_modified_time()).total_seconds() < EXPIRY_SECONDS:
                return True
            blobs[name].delete()
    return False


@contextmanager
def _hold_lease(blobs: BlobStore, directory: str) -> Iterator[Blob]:
    lease = blobs[f"{directory}/{uuid4().hex}"]
    released = threading.Event()

    def renew_lease() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with suppress(Exception):  # The store may recover before the lease expires.
                lease.write(b"")

    lease.write(b"")
    renewal = threading.Thread(target=renew_lease, daemon=True)
    renewal.start()
    try:
        yield lease
    finally:
        released.set()
        renewal.join()
        with suppress(Exception):
            lease.delete()
