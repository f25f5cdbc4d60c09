import ast
import threading

import numpy as np
import pytest

from sigmodels.documents.document import Document
from sigmodels.documents.regions import Region
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.starter import load_starter
from sigmodels.parallel import map_threaded
from sigmodels.signers.database import Database
from sigmodels.signers.decisions import DecisionLog
from sigmodels.signers.store import SignerStore
from sigmodels.storage.blobs import BlobStore
from sigmodels.storage.images import ImageStore
from tests.support.models import store_writers
from tests.support.signatures import encode_image, make_sample, make_scan


@pytest.fixture
def threaded_parse_calls(monkeypatch):
    """Python 3.11.7 can raise SystemError when two threads are in `ast.parse` at once."""
    original_parse = ast.parse
    calls = []

    def record_parse(source, *arguments, **options):
        if threading.current_thread() is not threading.main_thread():
            calls.append(source)
        return original_parse(source, *arguments, **options)

    monkeypatch.setattr(ast, "parse", record_parse)
    return calls


def test_stored_strokes_are_read_without_pythons_parser(tmp_path, threaded_parse_calls):
    store = ImageStore(BlobStore(str(tmp_path)))
    scans = store_writers(store, writers=1)
    computed = store.preprocess_samples(scans, PreprocessingConfig(), bitonal=True)
    assert store.preprocess_samples(scans, PreprocessingConfig(), bitonal=True) == computed
    assert not threaded_parse_calls


def test_stored_templates_are_read_without_pythons_parser(tmp_path, threaded_parse_calls):
    database = Database(tmp_path / "signers.db")
    model = load_starter()
    SignerStore(database).enrol("a", [make_sample(1, 1), make_sample(1, 2)], "test")

    def compute_score(number):
        document = Document("", encode_image(make_scan(1, 3)))
        return DecisionLog(database).verify(model, document, "a", f"caller {number}").record.score

    assert {compute_score(4)} == set(map_threaded(compute_score, range(4), 4))
    assert not threaded_parse_calls


def test_a_traced_signature_is_the_same_from_the_cache_as_from_the_scan(tmp_path):
    blobs = BlobStore(str(tmp_path))
    image = ImageStore(blobs, "ingesting").ingest(encode_image(make_scan()), Region())
    cached = ImageStore(blobs, "ingesting").load_traced(image).to_arrays()
    computed = ImageStore(blobs, "other code").load_traced(image).to_arrays()
    np.testing.assert_equal(cached, computed)
