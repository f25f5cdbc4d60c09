"""Whole documents, through the command and the Python API."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

import inkproof as api
from benchmarks.printed import paste_signature, render_letter
from tests.support.command import run_inkproof
from tests.support.signatures import encode_image, make_scan
from tests.support.workspace_client import WorkspaceClient


def make_card(*scans):
    page = Image.new("RGB", (1100, 260 * len(scans) + 80), "white")
    for index, item in enumerate(scans):
        ImageDraw.Draw(page).rectangle(
            (60, 40 + 260 * index, 1040, 300 + 260 * index), outline="black", width=3
        )
        page = paste_signature(page, item, 550, 170 + 260 * index, 480)
    return page


def test_find_lists_and_saves_the_signatures_of_every_page(tmp_path):
    pages = render_letter([]), render_letter([make_scan(1), make_scan(6)])
    pages[0].save(
        file := tmp_path / "deed.pdf", save_all=True, append_images=pages[1:], resolution=200
    )
    signatures = run_inkproof("find", file, "--out", tmp_path / "out", "--json").json["signatures"]
    assert [item["page"] for item in signatures] == [2, 2]
    assert signatures[0]["confidence"] >= signatures[1]["confidence"] > 0.5
    assert sorted(item["file"] for item in signatures) == sorted(
        map(str, (tmp_path / "out").iterdir())
    )
    assert run_inkproof("find", file, "--page", 1, "--json").json == {"signatures": []}
    references = [argument for item in signatures for argument in ("--reference", item["file"])][:2]
    refused = run_inkproof("verify", file, "--page", 1, *references, status=2)
    assert "no signature found" in refused.stderr


def test_verify_reports_and_draws_the_box_of_the_signature():
    page, references = (
        render_letter([make_scan(6), make_scan(1, 7)]),
        [make_scan(1, n) for n in range(1, 6)],
    )
    result = api.verify(page, references, explain=True, model="starter")
    assert (result.verdict, result.page, result.decision) == ("genuine", 1, None)
    assert result.box[0] > 0.5
    assert {item.verdict for item in result.signatures} == {"genuine", None}
    (framed,) = (item for title, item in result.panels.items() if title.startswith("Where"))
    pixels = np.array(Image.open(io.BytesIO(framed))).astype(int)
    rows, columns = np.nonzero(pixels[..., 2] - pixels[..., 0] > 150)
    assert columns.mean() / pixels.shape[1] == pytest.approx(
        (result.box[0] + result.box[2]) / 2, abs=0.02
    )
    assert rows.mean() / len(pixels) == pytest.approx((result.box[1] + result.box[3]) / 2, abs=0.02)
    assert api.verify(page, references, box="0,0.5,0.5,0.9", model="starter").verdict == "forged"


def test_a_confirmed_card_enrols_its_signatures_but_not_the_witness(tmp_path):
    client, file = (
        WorkspaceClient(tmp_path),
        encode_image(make_card(make_scan(1, 1), make_scan(1, 2), make_scan(6), make_scan(1, 3))),
    )
    with pytest.raises(
        api.BadInputError, match=r"(?s)several signatures.*page 1, box.*Nothing was stored"
    ):
        client.enrol("ada", file)
    assert client.list_signers() == {}
    enrolment = client.enrol("ada", file, confirm=True)
    assert (enrolment.references, "another person" in enrolment.notes[0]) == (3, True)
    results = [client.verify_sample(7, writer=item) for item in (1, 6)]
    assert [item.verdict for item in results] == ["genuine", "forged"], results


def test_a_page_signed_by_two_people_is_not_a_reference_alone():
    page = render_letter([make_scan(1, 1), make_scan(6)])
    with pytest.raises(api.BadInputError, match="not clear which"):
        api.verify(make_scan(1, 7), [page], model="starter")
    assert api.verify(make_scan(6, 7), [page, make_scan(1, 2)], model="starter").verdict == "forged"


def test_enrolling_two_people_as_one_needs_confirmation(tmp_path):
    files = [make_scan(writer, number) for writer in (1, 6) for number in (1, 2, 3)]
    with pytest.raises(api.BadInputError, match="two people"):
        WorkspaceClient(tmp_path).enrol("both", files)


def test_a_flat_directory_of_documents_is_read_by_a_pattern(tmp_path):
    for writer in 1, 4:
        for number, label in enumerate(["genuine"] * 3 + ["forged"] * 2):
            render_letter([make_scan(writer, number, label)]).save(
                tmp_path / f"Ann_Lee-{writer}_{label[0].upper()}_{number}.jpg"
            )
    result = api.evaluate(f"{tmp_path}/{{writer}}_{{label}}_*", references=2, model="starter")
    assert (result.writers, result.set_aside) == (2, ())
    assert result.skilled.eer_percent < 20
    with pytest.raises(api.BadInputError, match="fits the pattern"):
        api.evaluate(f"{tmp_path}/x{{writer}}", model="starter")
