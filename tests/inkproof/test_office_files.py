"""Batches and rosters in the formats that spreadsheet programs write."""

import csv
import time

import openpyxl
import pytest

from tests.support.command import run_inkproof, start_inkproof
from tests.support.signatures import encode_image, make_scan
from tests.support.workspace_client import WorkspaceClient


@pytest.fixture
def client(tmp_path):
    for number in range(1, 9):
        (tmp_path / f"Zoë {number}.png").write_bytes(encode_image(make_scan(1, number)))
    return WorkspaceClient(tmp_path / "workspace")


def write_table(rows, file, encoding):
    if encoding == "xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(
                [float(value) if value in {"007", "-120.50"} else value for value in row]
            )
            for cell, text in zip(workbook.active[workbook.active.max_row], row, strict=False):
                cell.number_format = {"007": "000", "-120.50": "0.00"}.get(text, "General")
        workbook.save(file := file.with_suffix(".xlsx"))
    else:
        with file.open("w", encoding=encoding, newline="") as text:
            csv.writer(text, delimiter="\t" if encoding == "utf-16" else ",").writerows(rows)
    return file


def read_results(file):
    text = file.read_text("utf-8-sig")
    return list(csv.DictReader(text.splitlines(), delimiter="\t" if "\t" in text else ","))


@pytest.mark.parametrize("encoding", ["xlsx", "cp1252", "utf-16", "utf-8"])
def test_excel_files_with_totals_and_extra_columns_are_read(client, tmp_path, encoding):
    roster_rows = [
        ["signer", "path"],
        *(["007", f"Zoë {n}.png"] for n in range(1, 6)),
        ["Total", "5"],
    ]
    roster = write_table(roster_rows, tmp_path / "roster.csv", encoding)
    assert client.enrol_roster(roster).enrolled == ["007"]
    again = client.enrol_roster(roster)
    assert (again.enrolled, again.unchanged, again.refused) == ([], ["007"], {})
    rows = [
        ["Reference", "signer", "questioned", "amount", "item"],
        ["INV-17", "007", "Zoë 7.png", "-120.50", "A1"],
        ["Total", "", "", "-120.50", ""],
    ]
    result = client.verify_batch(
        write_table(rows, tmp_path / "batch.csv", encoding), tmp_path / "out.csv"
    )
    (row,) = read_results(tmp_path / "out.csv")
    assert (result.rows, row["verdict"], row["amount"], row["signer"]) == (
        1,
        "genuine",
        "-120.50",
        "007",
    )
    assert [item.item for item in client.list_decisions()] == ["A1"]


def test_a_roster_with_other_signatures_for_an_enrolled_signer_is_refused(client, tmp_path):
    client.enrol_writer("007")
    roster = write_table(
        [["signer", "path"], ["007", "Zoë 7.png"]], tmp_path / "roster.csv", "utf-8"
    )
    assert "enrolled already" in client.enrol_roster(roster).refused["007"]


@pytest.mark.parametrize("count", [60, 210], ids=["in threads", "in processes"])
def test_a_killed_batch_resumes_and_records_each_row_once(client, tmp_path, count):
    client.enrol_writer()
    rows = [["signer", "questioned"], *(["ada", f"Zoë {6 + n % 3}.png"] for n in range(count))]
    (output_directory := tmp_path / "out").mkdir()
    command = (
        "verify",
        "--batch",
        write_table(rows, tmp_path / "batch.csv", "utf-8"),
        "--out",
        output_directory / "out.csv",
    )
    command += "--workspace", client.workspace
    process = start_inkproof(*command)
    while len(client.list_decisions()) < 10 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.communicate(timeout=60)  # A surviving worker would hold the pipes open.
    assert not any(output_directory.iterdir())
    assert "Going on after" in run_inkproof(*command).stderr
    recorded = sorted(item.decision for item in client.list_decisions())
    assert recorded == sorted(row["decision"] for row in read_results(output_directory / "out.csv"))
    assert (len(recorded), [item.name for item in output_directory.iterdir()]) == (
        count,
        ["out.csv"],
    )
