"""The artifact store, on the real S3 server."""

from concurrent.futures import ThreadPoolExecutor

from sigmodels.storage.blobs import Blob


def test_no_concurrent_update_is_lost(cluster):
    blob = Blob(cluster.open_s3("pipeline"), "artifacts/contested")
    attempts = []

    def append_byte(number):
        blob.update(lambda stored: attempts.append(number) or (stored or b"") + bytes([number]))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append_byte, range(30)))
    assert sorted(blob.read_required()) == list(range(30))
    assert len(attempts) > 30
