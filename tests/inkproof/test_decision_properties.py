"""Invariants of recorded decisions, under seeded random sequences of operations."""

from collections import Counter
from functools import cache
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import inkproof
from sigmodels.documents.document import Document
from sigmodels.documents.regions import Box
from sigmodels.signers.store import SignerStore
from tests.support.models import register_bundle, write_bundle
from tests.support.signatures import make_scan
from tests.support.workspace_client import WorkspaceClient, encode_pages

DOCUMENT_PAGES = [
    [(1, 7)],
    [(1, 7), (4, 1)],
    [(1, 8), (1, 2, "forged")],
    [(1, 9), (1, 9)],
    [(4, 7)],
]
"""The arguments of `make_scan` for each page of each document."""
SELECTIONS = [(None, None), (1, None), (1, Box(0, 0, 0.65, 1))]
SEVERITY = {"genuine": 0, "review": 1, "forged": 2}
RATIO_VERDICTS = {
    "match": "genuine",
    "mismatch": "forged",
    "inconclusive": "review",
    "no_threshold": "review",
}
REQUEST_FIELDS = {"decision", "time", "caller", "item", "retry_of", "waiting"}


@cache
def detect_signatures(document_index, selection):
    content = encode_pages(*(make_scan(*page) for page in DOCUMENT_PAGES[document_index]))
    return content, Document("", content, *selection).find_signatures()


def classify_ratio(record):
    ratio = record.log10_likelihood_ratio
    if record.accept_above is not None and ratio > record.accept_above:
        return "genuine"
    if record.reject_below is not None and ratio < record.reject_below:
        return "forged"
    return "review"


class SignerMachine(RuleBasedStateMachine):
    """One signer id in a shared workspace. Each run of the machine has an id of its own."""

    def __init__(self, client, signer, code_counts):
        super().__init__()
        self.client = client
        self.signer = signer
        self.code_counts = code_counts
        self.last_request = None
        self.prepared_references = {}

    @initialize()
    def enrol_signer(self, writer=1):
        self.client.enrol(self.signer, [make_scan(writer, number) for number in (1, 2, 3)])
        self.requests = {}
        self.accepted_items = {}

    @rule(
        document_index=st.sampled_from(range(len(DOCUMENT_PAGES))),
        selection=st.sampled_from(SELECTIONS),
        item=st.sampled_from([None, "1", "2"]),
    )
    def verify_document(self, document_index, selection, item):
        self.last_request = document_index, selection, item
        content, samples = detect_signatures(document_index, selection)
        page, box = selection
        result = self.client.verify(content, signer=self.signer, page=page, box=box, item=item)
        self.requests[result.decision] = document_index, selection
        self.code_counts.update(["retry"] if result.retry_of else result.reason_codes)

        stateless = self.verify_without_history(samples, result.decision)
        assert SEVERITY[result.verdict] >= SEVERITY[stateless.verdict]
        if result.by_evidence and len(samples) == 1:
            assert result.verdict == stateless.verdict
            expected_ratio = pytest.approx(stateless.log10_likelihood_ratio, abs=1e-3)
            assert result.log10_likelihood_ratio == expected_ratio
        if result.retry_of:
            assert self.requests[result.retry_of] == (document_index, selection)
        if result.verdict == "genuine" and item:
            assert self.accepted_items.setdefault(document_index, item) == item

    @precondition(lambda self: self.last_request)
    @rule(minutes_later=st.sampled_from([0, 11]))
    def repeat_request(self, minutes_later=0):
        WorkspaceClient(self.client.workspace.root).age_decisions(minutes_later)
        self.verify_document(*self.last_request)

    @precondition(lambda self: self.last_request)
    @rule(selection=st.sampled_from(SELECTIONS), item=st.sampled_from([None, "1", "2"]))
    def repeat_document(self, selection, item):
        self.verify_document(self.last_request[0], selection, item)

    @precondition(lambda self: self.requests)
    @rule(outcome=st.sampled_from(["forged", "genuine"]), as_reference=st.booleans())
    def resolve_last_decision(self, outcome, as_reference):
        decision = list(self.requests)[-1]
        options = {"as_reference": as_reference and outcome == "genuine", "confirm": True}
        try:
            self.client.resolve(decision, outcome, **options)
        except inkproof.BadInputError:
            if not options["as_reference"]:
                raise
        self.repeat_request()
        if outcome == "forged":
            assert self.client.list_decisions(self.signer, limit=1)[0].verdict == "forged"

    @precondition(lambda self: self.last_request)
    @rule()
    def promote_other_version(self):
        other_version = 2 if "version 1" in self.client.load_model().name else 1
        self.client.promote(other_version, force_because="a test")
        self.repeat_request()

    @precondition(lambda self: self.last_request)
    @rule(add=st.booleans())
    def update_references(self, add):
        references = self.client.list_references(self.signer)
        active_numbers = [reference.number for reference in references if not reference.retired]
        if add or len(active_numbers) == 1:
            scan = make_scan(1, 20 + len(references))
            self.client.add_references(self.signer, scan, confirm=True)
        else:
            self.client.retire_reference(self.signer, active_numbers[0])
        self.repeat_request()

    @precondition(lambda self: self.last_request)
    @rule()
    def erase_and_enrol_another_writer(self):
        self.client.remove_signer(self.signer)
        for decision in self.requests:
            details = self.client.show_decision(decision)
            assert (details.signer, details.signatures, details.reasons) == (None, [], [])
        self.enrol_signer(writer=4)
        self.repeat_request()

    @invariant()
    def check_records(self):
        records = {record.decision: record for record in self.client.list_decisions(self.signer)}
        assert records.keys() == self.requests.keys()
        for record in records.values():
            code = record.reason_codes[0]
            assert len(record.reason_codes) == len(record.reasons)
            if code in RATIO_VERDICTS:
                assert record.verdict == RATIO_VERDICTS[code] == classify_ratio(record)
            else:
                assert record.verdict == (
                    "forged" if code == "previously_found_forged" else "review"
                )
            if record.verdict == "genuine":
                assert set(record.reason_codes) <= {"match", "multiple_signatures"}
            if record.retry_of:
                expected = records[record.retry_of].model_dump(exclude=REQUEST_FIELDS)
                assert record.model_dump(exclude=REQUEST_FIELDS) == expected
            elif record.verdict == "review":
                assert record.waiting == (record.outcome is None)

    def verify_without_history(self, samples, decision):
        """Decide with today's model and references, and check that `decision` used the same."""
        model = self.client.load_model()
        details = self.client.show_decision(decision)
        references = self.client.list_references(self.signer)
        active_numbers = [reference.number for reference in references if not reference.retired]
        assert details.bundle_checksum == model.checksum
        assert [reference.number for reference in details.references] == active_numbers
        key = model.checksum, *details.reference_images, len(references)
        if key not in self.prepared_references:
            stored = SignerStore(self.client.database).load_references(self.signer)
            self.prepared_references[key] = model.prepare_references(*stored)
        return model.verify_samples(samples, self.prepared_references[key]).decision


def test_records_are_consistent_and_history_never_makes_a_verdict_more_lenient(
    model_store, tmp_path
):
    for cell_count in 80, 40:
        register_bundle(model_store, write_bundle(tmp_path / "bundle", cell_count))
    client = inkproof.Client(model_store.workspace.root)
    client.promote(1, force_because="a test")
    signer_numbers = count()
    code_counts = Counter()

    @seed(0)
    def create_machine():
        return SignerMachine(client, f"signer {next(signer_numbers)}", code_counts)

    options = settings(
        max_examples=7,
        stateful_step_count=12,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(create_machine, settings=options)
    assert code_counts.keys() >= {"match", "mismatch", "retry", "second_presentment"}
