import pytest

from sigmodels.data.manifest import Manifest, ManifestEntry
from sigmodels.data.validation import ValidationConfig
from steps.expectations import run_expectations


def make_entry(name, file, label="genuine", **outcome):
    path = f"{name}/{file}.png"
    return ManifestEntry(
        path=path, dataset="d", name=str(name), label=label, **(outcome or {"image": path})
    )


VALID_ENTRIES = [make_entry(writer, file) for writer in range(6) for file in range(2)]


def list_failures(entries, directory):
    return run_expectations(Manifest(entries=entries), ValidationConfig(), directory)


def test_duplicates_single_samples_and_a_few_unusable_files_pass(tmp_path):
    duplicates = [make_entry(0, f"copy{number}", image="0/0.png") for number in range(20)]
    assert (
        list_failures(
            [*VALID_ENTRIES, *duplicates, make_entry(7, 0), make_entry(7, 1, problem="is blank")],
            tmp_path,
        )
        == []
    )


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([*VALID_ENTRIES, make_entry(1, 9, image="0/0.png")], "0/0.png (d/0) = 1/9.png (d/1)"),
        (
            [*VALID_ENTRIES, make_entry(0, 9, "forged", image="0/0.png")],
            "0/0.png (genuine) = 0/9.png (forged)",
        ),
        (
            [*VALID_ENTRIES, *(make_entry(0, n, problem="is blank") for n in (8, 9))],
            "0/9.png is blank",
        ),
        (VALID_ENTRIES[1:], "Too few writers"),
    ],
)
def test_each_failure_names_its_files(entries, expected, tmp_path):
    (message,) = list_failures(entries, tmp_path)
    assert expected in message


def test_data_with_no_usable_file_is_explained(tmp_path):
    assert len(list_failures([make_entry(0, 0, problem="is blank")], tmp_path)) == 2


def test_data_docs_load_no_external_asset_and_run_no_script(tmp_path, browser):
    hostile = make_entry(0, 9, problem="<img src=x onerror=\"document.title='ran'\">")
    list_failures([*VALID_ENTRIES, hostile], tmp_path)
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(index := (tmp_path / "index.html").as_uri())
    assert "No image has two writers." in page.inner_text("body")
    assert requests == [index]
    assert page.title() != "ran"
