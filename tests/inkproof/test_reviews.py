"""The review queue, the effects of findings, and the training data that they produce."""

import csv
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import requests

from inkproof import BadInputError
from inkproof.api.reviews import ConcurrentFindingError
from inkproof.api.signers import UnconfirmedError
from sigmodels.signers.database import Database
from sigmodels.signers.training_data import count_resolved_cases, open_sources
from sigmodels.storage.workspace import Workspace
from tests.support.command import run_inkproof
from tests.support.serving import post_form, run_server
from tests.support.signatures import encode_image, make_scan
from tests.support.workspace_client import WorkspaceClient, encode_pages

MARKUP_AND_FORMULA = "<script>alert(1)</script>=1+1"


@pytest.fixture
def client(tmp_path):
    return WorkspaceClient(tmp_path / "home").enrol_writer()


def open_enrolled(client):
    return open_sources(["enrolled"], Workspace(client.workspace))[0]


def read_case_crops(client):
    """Return the label and the PNG of each resolved case in the source `enrolled`."""
    source = open_enrolled(client)
    labels = {name: case.label for name, case in source.signatures if "decision" in name}
    return {(labels[name], content) for name, content in source.container.read(labels)}


def test_the_queue_is_oldest_first_and_a_correction_is_a_new_finding(client):
    client.verify_sample(7)
    queued = [client.verify_sample(number).decision for number in (1, 2)]
    assert [record.decision for record in client.list_reviews()] == queued
    assert [record.decision for record in client.list_reviews(after=queued[0], limit=5)] == queued[
        1:
    ]
    client.resolve(queued[0], "genuine", reviewer="first")
    resolution = client.resolve(queued[0], "forged", note="Pasted.", reviewer="second")
    findings = [(finding.reviewer, finding.outcome) for finding in resolution.findings]
    assert findings == [("first", "genuine"), ("second", "forged")]
    assert (resolution.outcome, resolution.verdict) == ("forged", "review")
    assert len(client.list_reviews()) == 1
    assert not any(reference.disputed for reference in client.list_references("ada"))


def test_of_two_reviewers_who_saw_the_same_state_only_one_is_recorded(client):
    decision = client.verify_sample(1).decision
    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(client.resolve, decision, outcome, findings_seen=0)
            for outcome in ("genuine", "forged")
        ]
    recorded, refused = sorted(futures, key=lambda future: bool(future.exception()))
    assert isinstance(refused.exception(), ConcurrentFindingError)
    assert client.show_decision(decision).findings == recorded.result().findings


def test_a_finding_is_about_the_signature_that_caused_the_review(client):
    content = encode_pages(make_scan(1, 7), make_scan(4, 1))
    decision = client.verify(content, signer="ada").decision
    doubtful, accepted = client.resolve(decision, "forged").signatures
    assert (doubtful.page, doubtful.verdict, doubtful.outcome) == (2, "review", "forged")
    assert (accepted.page, accepted.verdict, accepted.outcome) == (1, "genuine", None)
    assert read_case_crops(client) == {("forged", doubtful.png)}
    codes = [client.verify(content, signer="ada", page=page).reason_codes[0] for page in (1, 2)]
    assert codes == ["match", "previously_found_forged"]

    resolution = client.resolve(decision, "genuine", signature=2, as_reference=True)
    assert (resolution.outcome, resolution.notes[-1]) == ("forged", "It is now reference 6.")
    assert read_case_crops(client) == {("forged", doubtful.png), ("genuine", accepted.png)}
    with pytest.raises(BadInputError, match="no signature 3"):
        client.resolve(decision, "forged", signature=3)


def test_another_persons_signature_is_in_the_copy_index_only_once_found_forged(client):
    def verify_with_witness(number):
        return client.verify(encode_pages(make_scan(1, number), make_scan(2, 1)), signer="ada")

    first = verify_with_witness(7)
    assert (first.verdict, verify_with_witness(8).verdict) == ("genuine", "genuine")
    client.resolve(first.decision, "forged", signature=2)
    result = verify_with_witness(9)
    assert (result.verdict, result.reason_codes[0]) == ("review", "copy_of_earlier_decision")


def test_a_forged_finding_retires_its_reference_and_a_correction_restores_it(client):
    decision = client.verify_sample(7).decision
    for _ in range(2):
        client.resolve(decision, "genuine", as_reference=True, reviewer="bo")
    assert (client.list_signers(), client.verify_sample(8).references) == ({"ada": 6}, 6)
    client.resolve(decision, "forged", reviewer="cy")
    assert (client.list_signers(), client.verify_sample(7).verdict) == ({"ada": 5}, "forged")
    reference = client.list_references("ada")[5]
    assert (reference.added_by, reference.retired_by, reference.disputed) == ("bo", "cy", True)
    assert "stays retired" in client.resolve(decision, "genuine", supervisor=False).notes[-1]
    client.resolve(decision, "genuine", reviewer="di")
    assert client.list_signers() == {"ada": 6}
    changes = [
        (change.action, change.actor) for change in client.list_signer_changes("ada", limit=3)
    ]
    assert changes == [("restored", "di"), ("retired", "cy"), ("added", "bo")]


@pytest.mark.parametrize(("supervisor", "retired_numbers"), [(True, range(1, 6)), (False, ())])
def test_a_disputed_reference_that_cannot_be_retired_blocks_acceptance(
    client, supervisor, retired_numbers
):
    decision = client.verify_sample(7).decision
    client.resolve(decision, "genuine", as_reference=True)
    for number in retired_numbers:
        client.retire_reference("ada", number)
    accepted = client.verify_sample(8, item="8")
    client.resolve(decision, "forged", supervisor=supervisor)
    assert client.list_signers() == {"ada": 6 - len(retired_numbers)}
    blocked = client.verify_sample(8, item="8")
    assert (accepted.verdict, blocked.verdict) == ("genuine", "review")
    assert blocked.reason_codes == ("disputed_reference",)
    client.resolve(decision, "genuine", supervisor=supervisor)
    assert client.verify_sample(9).verdict == "genuine"


def test_a_correction_does_not_restore_a_reference_that_was_retired_by_hand(client):
    decision = client.verify_sample(7).decision
    client.resolve(decision, "genuine", as_reference=True)
    client.resolve(decision, "forged", supervisor=False)
    client.retire_reference("ada", 6)
    client.resolve(decision, "genuine")
    assert client.list_signers() == {"ada": 5}


def test_as_reference_runs_the_checks_of_enrolment(client):
    impostor = client.verify_sample(1, writer=2).decision
    with pytest.raises(UnconfirmedError, match="fits none of the other references"):
        client.resolve(impostor, "genuine", as_reference=True)
    assert (client.show_decision(impostor).findings, client.list_signers()) == ([], {"ada": 5})
    copy = client.verify(make_scan(1, 2)[:, 3:], signer="ada").decision
    with pytest.raises(BadInputError, match="it is a copy"):
        client.resolve(copy, "genuine", as_reference=True, confirm=True)
    with pytest.raises(BadInputError, match="Only a supervisor"):
        client.resolve(impostor, "genuine", as_reference=True, confirm=True, supervisor=False)
    client.resolve(impostor, "forged")
    client.resolve(impostor, "genuine", as_reference=True, confirm=True)
    assert client.list_signers() == {"ada": 6}


def test_a_setting_asks_before_it_deletes_and_an_open_review_never_expires(client):
    def has_crop(result):
        return client.show_decision(result.decision).signature is not None

    accepted = client.verify_sample(7)
    queued = client.verify_sample(1)
    with pytest.raises(UnconfirmedError, match="deletes 1 of them"):
        client.review_settings(keep_days=0, audit_percent=5)
    assert dict(client.review_settings()) == {"keep_days": 400, "audit_percent": 0}
    assert client.review_settings(keep_days=1).keep_days == 1
    assert has_crop(accepted)
    client.review_settings(keep_days=0, confirm=lambda warning: "cannot be undone" in warning)
    results = accepted, queued, client.verify_sample(8), client.verify_sample(2)
    assert list(map(has_crop, results)) == [False, True, False, True]
    client.resolve(queued.decision, "genuine")
    client.verify_sample(9)
    assert not has_crop(queued)


def test_the_commands_list_filter_export_and_show(client, tmp_path):
    def run_json(*arguments, **options):
        return run_inkproof(*arguments, "--json", "--workspace", client.workspace, **options).json

    scan_path = tmp_path / "1.png"
    scan_path.write_bytes(encode_image(make_scan(1, 1)))
    client.enrol_writer("bo", 4).verify_sample(7, signer="bo", writer=4)
    item = f"={MARKUP_AND_FORMULA}"
    decision = run_json("verify", scan_path, "--signer", "ada", "--item", item, status=3)[
        "decision"
    ]
    (queued,) = run_json("reviews", "list")["reviews"]
    assert (queued["decision"], queued["signer"], "id" in queued) == (decision, "ada", False)
    run_json("reviews", "resolve", decision, "forged", "--note", MARKUP_AND_FORMULA)
    today = datetime.now(UTC).date()
    for filters, expected_count in [
        ({"verdict": "review"}, 1),
        ({"until": today}, 2),
        ({"since": today + timedelta(1)}, 0),
        ({"signer": "bo"}, 1),
    ]:
        assert len(client.list_decisions(**filters)) == expected_count
    csv_path = tmp_path / "all.csv"
    (record,) = run_json("decisions", "list", "--item", item, "--csv", csv_path)["decisions"]
    assert (record["verdict"], record["outcome"]) == ("review", "forged")
    (row,) = csv.DictReader(csv_path.read_text("utf-8-sig").splitlines())
    assert (row["item"], row["outcome"]) == (f"'{item}", "forged")
    assert row["reason_codes"] == "copy_of_reference"
    html_path = tmp_path / "one.html"
    details = run_json("decisions", "show", decision, "--html", html_path)
    assert (len(details["references"]), details["findings"][0]["note"]) == (5, MARKUP_AND_FORMULA)
    assert html_path.read_text().count("<img") == 6
    assert "<script" not in html_path.read_text()
    assert "no decision" in run_json("decisions", "show", "7", status=2)["error"]


def test_enrolled_holds_references_and_resolved_cases_with_their_weights(client):
    client.verify_sample(7)  # Never resolved.
    client.resolve(client.verify_sample(8).decision, "genuine")
    client.resolve(client.verify_sample(2).decision, "forged")  # A copy of a reference.
    client.review_settings(audit_percent=50)
    for writer in range(2, 26):
        client.verify_sample(1, writer=writer)
    queue = client.list_reviews()
    audited_count = sum(record.verdict != "review" for record in queue)
    reviewed_count = len(queue) - audited_count
    assert 0 < audited_count < len(client.list_decisions(verdict="forged"))
    for record in queue:
        client.resolve(record.decision, "forged")
    cases = [attribution for _, attribution in open_enrolled(client).signatures]
    expected = [("forged", 1)] * reviewed_count + [("forged", 2)] * audited_count
    assert sorted((case.label, case.weight) for case in cases) == expected + [("genuine", 1)] * 6
    database = Database.from_workspace(Workspace(client.workspace))
    assert count_resolved_cases(database) == (reviewed_count, audited_count)
    assert [len(pseudonym) for pseudonym in {case.name for case in cases}] == [16]
    assert client.evaluate("enrolled", references=3).skilled.eer_percent < 20


def test_erasure_deletes_notes_item_numbers_and_crops_and_logs_who_acted(client):
    decision = client.verify_sample(7, item="cheque-990017").decision
    client.resolve(decision, "genuine", note="Rang her on 555 0100.")
    client.verify_sample(1)
    client.retire_reference("ada", 5, actor="bo")
    assert client.remove_signer("ada", actor="cy").complete
    content = (client.workspace / "signers.db").read_bytes()
    assert not any(text in content for text in (b"990017", b"555 0100", b"PNG", b"Reference 1"))
    assert (client.show_decision(decision).outcome, client.list_reviews()) == ("genuine", [])
    changes = client.list_signer_changes(limit=2)
    assert [(change.action, change.actor, change.signer) for change in changes] == [
        ("erased", "cy", None),
        ("retired", "bo", None),
    ]


def test_the_service_has_the_queue_and_only_the_admin_changes_references(client):
    tokens = {role: role * 8 for role in ("verify", "review", "admin")}
    environment = {f"INKPROOF_{role.upper()}_TOKEN": token for role, token in tokens.items()}
    content = encode_image(make_scan(1, 7))
    with run_server("serve", "--workspace", client.workspace, env=environment) as service:

        def send_request(method, path, role, **options):
            headers = {"Authorization": f"Bearer {tokens[role]}"}
            return requests.request(method, f"{service.url}/v1/{path}", headers=headers, **options)

        url = f"{service.url}/v1/verify"
        first, second = (
            post_form(url, content, token=tokens["verify"], signer="ada", item=item).json()
            for item in "12"
        )
        assert send_request("GET", "reviews", "verify").status_code == 403
        (queued,) = send_request("GET", "reviews", "review").json()["reviews"]
        assert (queued["decision"], queued["item"]) == (second["decision"], "2")
        path = f"reviews/{first['decision']}"
        form = {"outcome": "genuine", "as_reference": True, "findings_seen": 0}
        statuses = [
            send_request("POST", path, role, data=form).status_code
            for role in ("review", "admin", "admin")
        ]
        assert statuses == [403, 200, 409]
        assert send_request("POST", path, "review", data={"outcome": "forged"}).ok
        assert client.list_signers() == {"ada": 6}
        listing = send_request("GET", "decisions", "review", params={"item": "1"}).json()
        assert len(listing["decisions"]) == 1
        assert send_request("GET", f"decisions/{queued['decision']}", "review").json()["signature"]
        assert send_request("GET", "decisions/none", "review").status_code == 404
        detections = send_request("POST", "find", "verify", files={"document": content}).json()
        assert [signature["box"] for signature in detections["signatures"]] == [first["box"]]
