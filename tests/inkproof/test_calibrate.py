import pytest
from PIL import Image

import inkproof
from sigmodels.synthetic.writers import write_dataset
from tests.support.command import run_inkproof
from tests.support.signatures import encode_image, make_scan

LIMITS = "--false-accept", 10, "--false-reject", 10


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Two disjoint sets of writers from one population."""
    directories = [tmp_path_factory.mktemp("writers") for _ in range(2)]
    for seed, directory in enumerate(directories, 1):
        write_dataset(directory, writers=10, genuine=5, forged=4, seed=seed)
    return directories


def test_bundle_keeps_the_limits_on_other_writers_and_registers_nothing(datasets, tmp_path):
    bundle = tmp_path / "bundle"
    workspace = tmp_path / "workspace"
    options = "--out", bundle, "--workspace", workspace, "--json"
    result = run_inkproof("calibrate", datasets[0], *LIMITS, *options).json
    assert (result["version"], workspace.exists()) == (None, False)
    assert Image.open(result["picture"]).width > 500
    strict, lenient = result["trade_off"]  # Forty forgeries cannot measure a limit under 5%.
    assert (strict["limit_percent"], lenient["limit_percent"]) == (5, 10)
    assert strict["false_accept"]["value"] <= 5
    assert strict["review"]["value"] >= lenient["review"]["value"]
    assert "Add about 20 writers" in result["advice"]
    assert "10% of skilled forgeries" in (bundle / "model_card.md").read_text()

    client = inkproof.Client(workspace)
    calibrated, starter = (
        client.evaluate(datasets[1], references=3, model=model).skilled
        for model in (bundle, "starter")
    )
    assert calibrated.false_accept_percent <= 10
    assert calibrated.false_accept_percent < starter.false_accept_percent
    assert calibrated.false_reject_percent <= 10
    assert calibrated.forgery_review_percent < starter.forgery_review_percent / 2
    assert calibrated.eer_percent == pytest.approx(starter.eer_percent)
    with pytest.raises(inkproof.BadInputError, match="trained or tuned on 10"):
        client.evaluate(datasets[0], references=3, model=bundle)


def test_too_little_data_is_refused_with_what_to_add(tmp_path):
    write_dataset(tmp_path / "data", writers=2, genuine=3, forged=2)
    options = "--out", tmp_path / "bundle", "--workspace", tmp_path / "workspace", "--json"
    error = run_inkproof("calibrate", tmp_path / "data", *options, status=1).json["error"]
    assert "6 more writers with two genuine signatures and a skilled forgery" in error
    assert "71 more skilled forgeries (there are 4)" in error
    assert "69 more genuine signatures (there are 6)" in error
    assert not (tmp_path / "bundle").exists()


def test_enrolled_data_needs_audited_cases(tmp_path):
    client = inkproof.Client(tmp_path / "workspace")
    client.enrol("ada", [encode_image(make_scan(1, number)) for number in range(1, 6)])

    def resolve_case(scan, expected_verdict):
        result = client.verify(encode_image(scan), signer="ada")
        assert result.verdict == expected_verdict
        client.resolve(result.decision, "genuine")

    def read_refusal():
        with pytest.raises(inkproof.CheckFailedError) as error:
            client.calibrate("enrolled", false_accept=40, false_reject=40, out=tmp_path / "bundle")
        return str(error.value)

    resolve_case(make_scan(1, 7)[:, :-150].copy(), "review")
    assert "Resolve 4 more audited cases (there are 0)" in read_refusal()
    client.review_settings(audit_percent=100)
    for number in 6, 8, 9, 10:
        resolve_case(make_scan(1, number), "genuine")
    assert "Add 8 more writers" in read_refusal()


@pytest.mark.parametrize("percent", [0, 50, float("nan")])
def test_limit_out_of_range_is_bad_input(tmp_path, percent):
    with pytest.raises(inkproof.BadInputError, match="above 0 and below 50"):
        inkproof.calibrate(tmp_path, false_accept=percent, out=tmp_path)


def test_non_empty_output_directory_is_refused(datasets):
    with pytest.raises(inkproof.BadInputError, match="not an empty directory"):
        inkproof.calibrate(datasets[0], out=datasets[1])
