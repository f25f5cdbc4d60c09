"""Verifying a file or a signature that has been verified before."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.printed import render_letter
from inkproof import BadInputError
from sigmodels.documents.document import Document
from sigmodels.documents.reading import read_grey
from sigmodels.inference.starter import load_starter
from sigmodels.signers.database import Database
from sigmodels.signers.decisions import DecisionLog
from sigmodels.signers.ids import UnknownSignerError
from sigmodels.storage.workspace import Workspace
from sigmodels.synthetic.edits import apply_edit
from tests.support.signatures import encode_image, make_scan
from tests.support.workspace_client import WorkspaceClient, encode_pages

ACCEPTED = "genuine", "match"
SECOND_PRESENTMENT = "review", "second_presentment"
COPY = "review", "copy_of_earlier_decision"
KNOWN_FORGERY = "forged", "previously_found_forged"


@pytest.fixture
def client(tmp_path):
    return WorkspaceClient(tmp_path).enrol_writer()


@pytest.fixture
def log(client):
    return DecisionLog(Database.from_workspace(Workspace(client.workspace)))


def get_verdict_and_code(result):
    return result.verdict, result.reason_codes[0]


def stretch_scan(number):
    return apply_edit("stretched", make_scan(1, number), make_scan(), np.random.default_rng(0))


def assess_scan(log, scan):
    return log.assess(load_starter(), Document("", encode_image(scan)), "ada")


def test_a_signature_on_another_document_goes_to_review_and_names_the_first(client):
    first = client.verify_sample(7)
    assert get_verdict_and_code(first) == ACCEPTED
    for document in stretch_scan(7), render_letter([make_scan(1, 7)]):
        copy = client.verify(document, signer="ada", explain=True)
        assert (get_verdict_and_code(copy), copy.by_evidence) == (COPY, False)
        assert any("original" in title for title in copy.panels)
    assert first.decision in client.list_reviews()[0].reasons[0]
    assert get_verdict_and_code(client.verify_sample(8)) == ACCEPTED


@pytest.mark.parametrize(
    ("first_item", "second_item"),
    [(None, None), ("7", "7"), ("7", None), (None, "7"), ("7", " 7 ")],
)
def test_a_retry_returns_the_first_record_whole(client, first_item, second_item):
    first = client.verify_sample(7, item=first_item)
    client.age_decisions(minutes=9)
    retry = client.verify_sample(7, item=second_item)
    assert (get_verdict_and_code(retry), retry.retry_of) == (ACCEPTED, first.decision)
    assert retry.model_copy(update={"decision": first.decision, "retry_of": None}) == first
    request_fields = {"decision", "time", "item", "retry_of"}
    newer, older = (record.model_dump(exclude=request_fields) for record in client.list_decisions())
    assert newer == older
    assert client.execute_sql("select count(*) from kept_signatures") == [(1,)]


@pytest.mark.parametrize(("first_item", "second_item"), [(None, None), ("7", None), (None, "7")])
@pytest.mark.parametrize(("minutes", "caller"), [(11, "teller"), (0, "another teller")])
def test_without_item_numbers_a_late_or_foreign_repeat_is_a_second_presentment(
    client, first_item, second_item, minutes, caller
):
    first = client.verify_sample(7, item=first_item, caller="teller")
    client.age_decisions(minutes)
    second = client.verify_sample(7, item=second_item, caller=caller)
    assert (get_verdict_and_code(second), second.retry_of) == (SECOND_PRESENTMENT, None)
    assert first.decision in second.reasons[0]
    assert client.verify_sample(7, item=second_item, caller=caller).retry_of == second.decision


def test_retries_do_not_extend_the_ten_minutes(client):
    results = []
    for _ in range(3):
        results.append(get_verdict_and_code(client.verify_sample(7)))
        client.age_decisions(minutes=6)
    assert results == [ACCEPTED, ACCEPTED, SECOND_PRESENTMENT]


def test_item_numbers_decide_whatever_the_time_and_the_caller(client):
    client.verify_sample(7)
    first = client.verify_sample(7, item="0042")
    second = client.verify_sample(7, item="42")
    assert (get_verdict_and_code(first), get_verdict_and_code(second)) == (
        ACCEPTED,
        SECOND_PRESENTMENT,
    )
    assert "item 0042" in second.reasons[0]
    client.age_decisions(minutes=10_000)
    retries = [client.verify_sample(7, item=item, caller="other") for item in ("0042", "42")]
    assert [retry.retry_of for retry in retries] == [first.retry_of, second.decision]
    assert [record.decision for record in client.list_reviews()] == [second.decision]


def test_two_concurrent_presentments_are_not_both_the_first(client):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda item: get_verdict_and_code(client.verify_sample(7, item=item)), "abcd"
        )
    assert sorted(results) == [ACCEPTED, *[SECOND_PRESENTMENT] * 3]


def test_a_page_selection_does_not_decide_the_whole_file(client):
    content = encode_pages(make_scan(1, 7), make_scan(4, 1))
    assert get_verdict_and_code(client.verify(content, signer="ada", page=1)) == ACCEPTED
    whole = client.verify(content, signer="ada")
    assert (get_verdict_and_code(whole), whole.page) == (("review", "doubtful_signature"), 2)
    assert whole.retry_of is None


def test_a_bad_box_does_not_decide_the_whole_file(client):
    cut_off = client.verify_sample(7, box="0,0,0.65,1")
    assert get_verdict_and_code(cut_off) == ("review", "cut_off")
    whole = client.verify_sample(7)
    assert (get_verdict_and_code(whole), whole.retry_of) == (ACCEPTED, None)


def test_another_selection_does_not_hide_a_second_presentment_or_a_copy(client):
    content = encode_pages(make_scan(1, 7), make_scan(1, 8), make_scan(1, 7))
    requests = [(1, None, "a"), (2, None, "b"), (1, "0.01,0.01,0.99,0.99", "c"), (3, None, "d")]
    results = [
        get_verdict_and_code(client.verify(content, signer="ada", page=page, box=box, item=item))
        for page, box, item in requests
    ]
    assert results == [ACCEPTED, ACCEPTED, SECOND_PRESENTMENT, COPY]


def test_a_repeat_is_decided_afresh_after_the_references_are_corrected(client):
    client.enrol("bo", [make_scan(2, number) for number in (1, 2, 3)])
    first = client.verify_sample(7, signer="bo", writer=2, item="1")
    client.add_references("bo", [make_scan(3, number) for number in (1, 2, 3)], confirm=True)
    for number in 1, 2, 3:
        client.retire_reference("bo", number)
    second = client.verify_sample(7, signer="bo", writer=2, item="1")
    assert (get_verdict_and_code(first), get_verdict_and_code(second)) == (
        ACCEPTED,
        ("forged", "mismatch"),
    )
    assert second.retry_of is None


def test_a_repeat_is_decided_afresh_by_another_model(client):
    starter = load_starter()
    other = replace(starter, bundle=starter.bundle.model_copy(update={"provenance": "another"}))
    client.verify_sample(7, item="1")
    second = client.verify_sample(7, item="1", model=other)
    assert (get_verdict_and_code(second), second.retry_of) == (ACCEPTED, None)
    assert client.show_decision(second.decision).bundle_checksum == other.checksum


def test_a_page_without_a_signature_is_queued_with_its_image(client):
    result = client.verify(render_letter([]), signer="ada", item="7")
    assert (get_verdict_and_code(result), result.signatures) == (("review", "no_signature"), [])
    assert client.verify(render_letter([]), signer="ada", item="7").retry_of == result.decision
    (record,) = client.list_reviews()
    assert (record.decision, record.log10_likelihood_ratio) == (result.decision, None)
    assert read_grey(client.show_decision(record.decision).signature).shape[0] == 1200
    with pytest.raises(BadInputError, match="no signature was found"):
        client.resolve(record.decision, "genuine", as_reference=True)
    client.resolve(record.decision, "forged")
    assert (
        get_verdict_and_code(client.verify(render_letter([]), signer="ada", item="7"))
        == KNOWN_FORGERY
    )
    assert get_verdict_and_code(client.verify_sample(7)) == ACCEPTED


@pytest.mark.parametrize("has_history", [False, True])
def test_a_signature_that_arrives_between_assessing_and_recording_is_compared(
    client, log, has_history
):
    if has_history:
        client.verify_sample(8)
    pending = assess_scan(log, stretch_scan(7))
    client.verify_sample(7)
    assert get_verdict_and_code(log.record(load_starter(), pending, caller="a test").record) == COPY


def test_a_verification_does_not_survive_the_erasure_of_its_signer(client, log):
    pending = assess_scan(log, make_scan(1, 7))
    client.remove_signer("ada")
    client.enrol_writer("ada", writer=2)
    with pytest.raises(UnknownSignerError, match="erased during"):
        log.record(load_starter(), pending, caller="a test")
    assert client.list_decisions() == []
    assert client.execute_sql("select count(*) from kept_signatures") == [(0,)]


def test_crops_expire_but_a_forgery_is_never_genuine_again(client):
    forgery = client.verify_sample(7)
    genuine = client.verify_sample(8)
    client.resolve(forgery.decision, "forged")
    client.execute_sql("update kept_signatures set kept_since = datetime('now', '-399 days')")
    client.verify_sample(9)
    assert client.show_decision(genuine.decision).signature
    assert client.review_settings(keep_days=398, confirm=True).keep_days == 398
    for result in forgery, genuine:
        assert client.show_decision(result.decision).signature is None
    assert get_verdict_and_code(client.verify_sample(7)) == KNOWN_FORGERY
    assert get_verdict_and_code(client.verify(stretch_scan(7), signer="ada")) == COPY
    assert get_verdict_and_code(client.verify(stretch_scan(8), signer="ada")) == ACCEPTED
    with pytest.raises(BadInputError, match="found to be forged"):
        client.add_references("ada", [make_scan(1, 7)], confirm=True)


def test_an_item_number_needs_a_signer(client):
    with pytest.raises(BadInputError, match="needs a signer"):
        client.verify(make_scan(), [make_scan(1, 2)], item="7")
