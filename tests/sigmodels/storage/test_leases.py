import os
import threading

import pytest

from sigmodels.errors import InkproofError
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.leases import STORAGE_LEASES, acquire_deletion_lease, acquire_storage_lease


def test_nothing_is_deleted_while_a_command_stores_images(tmp_path):
    blobs = BlobStore(str(tmp_path))
    with (
        acquire_storage_lease(blobs),
        acquire_storage_lease(blobs),
        pytest.raises(InkproofError, match="Another command"),
        acquire_deletion_lease(blobs),
    ):
        pass
    assert not blobs.list_sizes()


def test_storing_waits_for_a_prune_in_progress(tmp_path):
    blobs = BlobStore(str(tmp_path))
    started = threading.Event()

    def store_images():
        with acquire_storage_lease(blobs):
            started.set()

    with acquire_deletion_lease(blobs):
        threading.Thread(target=store_images).start()
        assert not started.wait(0.3)
    assert started.wait(30)


def test_the_lease_of_a_killed_command_expires(tmp_path):
    blobs = BlobStore(str(tmp_path))
    blobs[f"{STORAGE_LEASES}/killed"].write(b"")
    os.utime(tmp_path / STORAGE_LEASES / "killed", (0, 0))
    with acquire_deletion_lease(blobs):
        assert not blobs.list_sizes(STORAGE_LEASES)
