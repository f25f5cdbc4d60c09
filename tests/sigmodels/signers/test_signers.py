"""Signer ids, stored references and the template cache."""

import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.conditions import CONDITIONS
from sigmodels.documents.document import Document
from sigmodels.errors import BadInputError
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.starter import load_starter
from sigmodels.signers.database import Database
from sigmodels.signers.ids import UnknownSignerError, read_enrolment_key
from sigmodels.signers.store import SignerStore
from sigmodels.signers.templates import load_template
from tests.support.signatures import encode_image, make_sample, make_scan

ACTOR = "a test"


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "signers.db")


@pytest.fixture
def store(database):
    return SignerStore(database)


@given(
    signer=st.sampled_from(["007", "x'); drop table signers;--", "../é"])
    | st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"]), min_size=1)
)
def test_an_id_is_any_printable_text(tmp_path_factory, signer):
    store = SignerStore(Database(tmp_path_factory.mktemp("ids") / "signers.db"))
    store.enrol(signer + "!", [make_sample()], ACTOR)
    assert len(store.list_references(signer + "!")) == len(store.count_references()) == 1


@pytest.mark.parametrize(
    ("first", "second"), [("Zoe\u0308", "Zo\u00eb"), ("Zoë\u00a0Müller", "Zoë Müller")]
)
def test_a_duplicate_id_is_refused_and_keeps_its_references(store, first, second):
    store.enrol(first, [make_sample(1, 1), make_sample(1, 2)], ACTOR)
    with pytest.raises(BadInputError, match="enrolled already"):
        store.enrol(second, [make_sample(2)], ACTOR)
    assert store.count_references() == {second: 2}


@pytest.mark.parametrize("padded", ["4711 ", " 4711", "4711\r\n", "\ufeff4711\u00a0", "4711\u200b"])
def test_a_new_id_is_trimmed_but_erasure_needs_the_exact_id(store, padded):
    store.enrol(padded, [make_sample()], ACTOR)
    with pytest.raises(BadInputError, match="enrolled already"):
        store.enrol("4711", [make_sample(2)], ACTOR)
    with pytest.raises(BadInputError, match="Nobody is enrolled"):
        store.remove(padded, ACTOR)
    assert store.count_references() == {"4711": 1}
    assert len(store.list_references(padded)) == 1


@pytest.mark.parametrize("signer", ["47\n11", "47\t11", "\x1b[2J", "4711\x7f", "47\u202e11"])
def test_a_new_id_with_a_control_character_is_refused(store, signer):
    with pytest.raises(BadInputError, match="control character"):
        store.enrol(signer, [make_sample()], ACTOR)


def test_stored_ids_that_differ_by_padding_are_never_merged(store, tmp_path):
    store.enrol("4711", [make_sample(1, 1)], ACTOR)
    store.enrol("other", [make_sample(2, 1), make_sample(2, 2)], ACTOR)
    with sqlite3.connect(tmp_path / "signers.db") as connection:
        connection.execute("update signers set id = '4711\n' where id = 'other'")
        connection.execute("update signer_references set signer = '4711\n' where signer = 'other'")
    assert [len(store.list_references(signer)) for signer in ("4711", "4711\n")] == [1, 2]
    with pytest.raises(BadInputError, match="could mean several"):
        store.list_references("4711 ")
    store.remove("4711\n", ACTOR)
    assert store.count_references() == {"4711": 1}


def test_a_reference_is_a_crop_with_no_metadata_and_the_same_strokes(store):
    page = Image.open(io.BytesIO(CONDITIONS["A4 page"](make_scan(), np.random.default_rng(0))))
    exif = Image.Exif()
    exif[0x013B] = "the photographer"
    document = Document("scans/page.jpg", encode_image(page, "JPEG", exif=exif))
    original = document.require_single_signature()
    store.enrol("a", [original], ACTOR)
    image = Image.open(io.BytesIO(store.read_reference_crops("a")[1]))
    assert image.info == {}
    assert image.width < 600
    (stored,) = store.load_references("a").active
    assert np.array_equal(stored.strokes.points, original.strokes.points)


def test_retiring_keeps_numbers_stable_and_refuses_the_last_reference(store):
    store.enrol("a", [make_sample(1, 1), make_sample(1, 2)], ACTOR)
    store.retire_reference("a", "1", ACTOR)
    with pytest.raises(BadInputError, match="last reference"):
        store.retire_reference("a", "2", ACTOR)
    store.add_references("a", [make_sample(1, 3)], ACTOR)
    assert store.retire_reference("a", make_sample(1, 3).name, ACTOR).number == 3
    assert [len(samples) for samples in store.load_references("a")] == [1, 2]


def test_concurrent_additions_cannot_exceed_50_references(store):
    store.enrol("a", [make_sample()] * 47, ACTOR)
    with ThreadPoolExecutor(4) as pool:
        futures = [
            pool.submit(store.add_references, "a", [make_sample()] * 2, ACTOR) for _ in range(4)
        ]
    errors = [str(future.exception()) for future in futures if future.exception()]
    assert ["not 51" in error for error in errors] == [True] * 3
    assert store.count_references() == {"a": 49}


def test_a_template_is_computed_once_for_each_model_and_set_of_references(
    database, store, monkeypatch
):
    model = load_starter()
    other_model = replace(model, bundle=model.bundle.model_copy(update={"provenance": "another"}))
    prepare_references = VerificationModel.prepare_references
    calls = []

    def record_call(*arguments):
        calls.append(arguments)
        return prepare_references(*arguments)

    monkeypatch.setattr(VerificationModel, "prepare_references", record_call)
    store.enrol("a", [make_sample(1, 1), make_sample(1, 2)], ACTOR)
    for current_model in model, model, other_model:
        load_template(database, current_model, "a")
    assert len(calls) == 2
    store.add_references("a", [make_sample(1, 6)], ACTOR)
    store.retire_reference("a", "3", ACTOR)
    templates = [load_template(database, other_model, "a").references for _ in range(2)]
    computed, cached = (
        other_model.verify_samples([make_sample(1, 6)], template).decision for template in templates
    )
    assert len(calls) == 3
    assert computed == cached
    assert cached.reason_codes[0] == "copy_of_reference"


def test_nothing_is_stored_under_a_later_enrolment_of_the_same_id(database, store):
    store.enrol("a", [make_sample(1, 1)], ACTOR)
    with database.connect() as connection:
        first_enrolment = read_enrolment_key(connection, "a")
    store.remove("a", ACTOR)
    store.enrol("a", [make_sample(1, 1)], ACTOR)
    with pytest.raises(UnknownSignerError, match="erased during"):
        store.add_references("a", [make_sample(1, 2)], ACTOR, first_enrolment)
    with pytest.raises(UnknownSignerError, match="erased during"):
        load_template(database, load_starter(), "a", first_enrolment)


@pytest.mark.parametrize("cell", ["2", "2.0", "2,00", "2E+00", "2.00E+00"])
def test_a_page_number_is_read_in_the_formats_of_spreadsheets(cell):
    assert Document.from_row(Path(), "a.pdf", cell).page == 2
