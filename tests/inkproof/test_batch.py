"""`verify --batch`."""

import csv
import json
import shutil
import threading
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy

import inkproof
from inkproof.api import batch
from inkproof.api.batch_journal import truncate_journals
from sigmodels import parallel
from sigmodels.signers import schema
from sigmodels.signers.decisions import DecisionLog
from tests.support.command import run_inkproof
from tests.support.models import write_bundle
from tests.support.serving import EXAMPLES, REFERENCES


@pytest.fixture
def client(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "scäns")
    client = inkproof.Client(tmp_path / "home")
    client.enrol("007", REFERENCES)
    return client


def read_rows(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream, delimiter=delimiter))


def run_batch_command(client, text, delimiter=",", status=0, out="out.csv"):
    directory = client.workspace.root.parent
    (directory / "in.csv").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    options = "--batch", directory / "in.csv", "--out", directory / out, "--json"
    result = run_inkproof("verify", *options, "--workspace", client.workspace.root, status=status)
    output_path = directory / "out.csv"
    return result.json, read_rows(output_path, delimiter) if output_path.exists() else None


def run_batch(client, text, **options):
    directory = client.workspace.root.parent
    (directory / "in.csv").write_text(text, "utf-8")
    client.verify_batch(directory / "in.csv", directory / "out.csv", **options)
    return read_rows(directory / "out.csv")


def run_partial_batch(client, text, row_count, **options):
    def raise_interrupt(event):
        if event.state == "running" and event.done == row_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch(inkproof.Client(client.workspace.root, progress=raise_interrupt), text, **options)


def list_journals(client):
    return [path for path in client.workspace.batches.iterdir() if not path.suffix]


def test_rows_get_the_result_of_verify_and_a_bad_row_its_error(client):
    result, rows = run_batch_command(
        client,
        "cheque,questioned,signer,reference 1,Reference_2\n"
        "=1+1,scäns/forged.png,007\n"
        "2,scäns/missing.png,007\n"
        "3,scäns/genuine.png,7\n"
        "4,scäns/genuine.png,,scäns/reference-1.png,scäns/reference-2.png\n"
        "5,@SUM(A1)\n",
        status=2,
    )
    expected = client.verify(EXAMPLES / "forged.png", REFERENCES)
    assert float(rows[0]["log10_likelihood_ratio"]) == expected.log10_likelihood_ratio
    assert [row["cheque"] for row in rows] == ["'=1+1", "2", "3", "4", "5"]
    assert [row["references"] for row in rows] == ["5", "", "", "2", ""]
    assert [row["reason_codes"] for row in rows] == ["mismatch", "", "", "match", ""]
    assert "missing.png does not exist" in rows[1]["error"]
    assert rows[2]["error"].startswith("Line 4: Nobody is enrolled as '7'")
    assert rows[4]["questioned"] == "'@SUM(A1)"
    assert (result["rows"], result["errors"], result["forged"]) == (5, 3, 1)
    assert [record.decision for record in client.list_decisions()] == [rows[0]["decision"]]


def test_a_german_excel_file_gives_the_same_result_in_its_own_dialect(client):
    (plain,) = run_batch(client, 'questioned,signer,page,box\nscäns/forged.png,007,1,"0,0,0.99,1"')
    text = 'sep=;\nQuestioned;Signer;Page;Box\nscäns\\forged.png;007;1,0;"0;0;0,99;1"\n;;;\n'
    _, (german,) = run_batch_command(client, text, ";")
    assert german["log10_likelihood_ratio"] == plain["log10_likelihood_ratio"].replace(".", ",")
    assert german["verdict"] == plain["verdict"] == "forged"


@pytest.mark.parametrize(
    ("text", "out", "message"),
    [
        ("questioned\na.png", "out.csv", "needs a column signer"),
        ('questioned,signer\n"a.png,007', "out.csv", "line 2"),
        ("questioned,signer\na.png,007", "out.xlsx", "written as CSV"),
        ("questioned,signer\nscäns/forged.png,007", "scäns/forged.png", "also an input"),
    ],
)
def test_an_unusable_file_is_rejected_before_any_verdict(client, text, out, message):
    result, rows = run_batch_command(client, text, status=2, out=out)
    assert message in result["error"]
    assert (rows, client.list_decisions()) == (None, [])


def test_worker_processes_give_the_same_rows_as_threads(client, monkeypatch):
    names = "forged", "gone", "genuine", "forged"
    lines = [f"scäns/{name}.png,scäns/reference-1.png" for name in names]
    text = "\n".join(["questioned,reference", *lines])
    expected = run_batch(client, text)
    monkeypatch.setattr(batch, "MIN_ROWS_PER_PROCESS", 1)
    monkeypatch.setattr(batch, "get_cpu_count", lambda: 2)
    assert run_batch(client, text) == expected
    rows = run_batch(
        client, "questioned,signer,item\nscäns/genuine.png,007,A\nscäns/genuine.png,007,B"
    )
    assert [row["verdict"] for row in rows] == ["genuine", "review"]


def test_the_first_duplicate_row_counts_as_first_even_if_it_is_slower(
    client, tmp_path, monkeypatch
):
    shutil.copy(EXAMPLES / "genuine.png", tmp_path / "slow.png")
    is_second_assessed = threading.Event()
    assess = DecisionLog.assess

    def assess_in_reverse(log, model, document, signer):
        if document.name.endswith("slow.png"):
            assert is_second_assessed.wait(timeout=120)
        pending = assess(log, model, document, signer)
        is_second_assessed.set()
        return pending

    monkeypatch.setattr(DecisionLog, "assess", assess_in_reverse)
    monkeypatch.setattr(parallel, "get_cpu_count", lambda: 2)
    first, second = run_batch(
        client, "questioned,signer,item\nslow.png,007,A\nscäns/genuine.png,007,B"
    )
    assert (first["verdict"], first["reason_codes"]) == ("genuine", "match")
    assert (second["verdict"], second["reason_codes"].split()[0]) == (
        "review",
        "second_presentment",
    )


MIXED_BATCH = """questioned,signer,item,reference 1,reference 2
scäns/genuine.png,007
scäns/genuine.png,,,scäns/reference-1.png,scäns/reference-2.png
scäns/missing.png,007,CHEQUE-1
scäns/reference-1.png,,,scäns/reference-1.png,scäns/reference-2.png
scäns/reference-3.png,007,CHEQUE-2
scäns/forged.png,007,CHEQUE-3
"""


def test_a_resumed_batch_reuses_the_rows_that_are_unchanged(client, monkeypatch):
    run_partial_batch(client, MIXED_BATCH, 5)
    earlier_ids = {record.decision for record in client.list_decisions()}
    verified_names = []
    assess_signatures = inkproof.VerificationModel.assess_signatures

    def record_name(model, samples, references):
        verified_names.append(samples[0].name.rpartition("/")[2])
        return assess_signatures(model, samples, references)

    monkeypatch.setattr(inkproof.VerificationModel, "assess_signatures", record_name)
    rows = run_batch(client, MIXED_BATCH)
    assert [row["verdict"] for row in rows] == [
        "genuine",
        "genuine",
        "",
        "review",
        "review",
        "forged",
    ]
    assert sorted(verified_names) == ["forged.png", "reference-1.png"]  # Its reason names a file.
    assert earlier_ids == {rows[0]["decision"], rows[4]["decision"]}
    assert (len(client.list_decisions()), list_journals(client)) == (3, [])


def test_a_resumed_batch_verifies_a_replaced_file_again(client, tmp_path):
    run_partial_batch(client, MIXED_BATCH, 2)
    shutil.copy(REFERENCES[0], tmp_path / "scäns/genuine.png")
    rows = run_batch(client, MIXED_BATCH)
    for row in rows[:2]:
        assert (row["verdict"], row["reason_codes"].split()[0]) == ("review", "copy_of_reference")


def test_a_resumed_batch_uses_one_model_and_presents_no_row_twice(client, tmp_path):
    run_partial_batch(client, MIXED_BATCH, 2, model=write_bundle(tmp_path / "bundle"))
    with client.database.transaction() as connection:
        yesterday = datetime.now(UTC).replace(tzinfo=None) - timedelta(days=1)
        connection.execute(sqlalchemy.update(schema.decisions).values(time=yesterday))
    rows = run_batch(client, MIXED_BATCH)
    for row, references in zip(rows, (REFERENCES, REFERENCES[:2]), strict=False):
        expected = client.verify(EXAMPLES / "genuine.png", references)
        assert (row["verdict"], row["reason_codes"], row["model"]) == (
            "genuine",
            "match",
            "starter",
        )
        assert float(row["log10_likelihood_ratio"]) == expected.log10_likelihood_ratio
    assert client.show_decision(rows[0]["decision"]).model == "starter"


def test_an_interrupted_batch_keeps_no_name_and_no_verdict_of_an_erased_signer(client):
    run_partial_batch(client, MIXED_BATCH, 6)
    (journal,) = list_journals(client)
    assert not [text for text in (".png", "CHEQUE") if text in journal.read_text()]
    client.remove_signer("007")
    first, *_ = run_batch(client, MIXED_BATCH)
    assert first["verdict"] == ""
    assert first["error"].startswith("Line 2: Nobody is enrolled as '007'")


def test_truncating_an_older_journal_removes_its_names_and_keeps_it_resumable(client):
    run_partial_batch(client, MIXED_BATCH, 1)
    (record,) = client.list_decisions()
    (journal,) = list_journals(client)
    header = journal.read_text()
    journal.write_text(header + json.dumps([""] * 6 + ["Line 2: ada.png does not exist."]) + "\n")
    truncate_journals(client.workspace)
    assert journal.read_text() == header
    assert run_batch(client, MIXED_BATCH)[0]["decision"] == record.decision
