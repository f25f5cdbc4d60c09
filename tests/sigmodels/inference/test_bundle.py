import json

import pytest

from sigmodels.errors import InkproofError
from sigmodels.files import compute_checksums
from sigmodels.inference.bundle import BUNDLE_FILE, Bundle
from sigmodels.inference.loader import load_model
from sigmodels.inference.starter import BUNDLE, load_starter_bundle
from sigmodels.segmenter.runtime import compute_segmenter_checksum
from tests.support.models import write_bundle
from tests.support.signatures import make_sample


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "weights.safetensors").write_bytes(b"weights")
    bundle = load_starter_bundle()
    bundle.model_copy(update={"checksums": compute_checksums(tmp_path)}).write(tmp_path)
    assert Bundle.read(tmp_path).rule == bundle.rule
    return tmp_path


def update_bundle(directory, **changes):
    fields = json.loads((directory / BUNDLE_FILE).read_bytes())
    (directory / BUNDLE_FILE).write_text(json.dumps(fields | changes))


def compute_score(model):
    references = model.prepare_references([make_sample(1, 1)])
    return model.assess_signatures([make_sample(1, 3)], references)[0].score


@pytest.mark.parametrize("name", ["weights.safetensors", BUNDLE_FILE])
def test_truncated_file_is_rejected(directory, name):
    (directory / name).write_bytes((directory / name).read_bytes()[:-2])
    with pytest.raises(InkproofError, match="is damaged"):
        Bundle.read(directory)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "newer Inkproof"),
        ({"tracer_version": 2}, "version 2 of the stroke tracer"),
        ({"format_version": 2, "policy": {"max_occlusion_ratio": 1}}, "needs format_version 3"),
    ],
)
def test_unsupported_description_is_rejected(directory, changes, message):
    update_bundle(directory, **changes)
    with pytest.raises(InkproofError, match=message):
        Bundle.read(directory)


@pytest.mark.parametrize(
    ("version", "absent"), [(1, {"tracer_version", "matching", "population"}), (2, set())]
)
def test_earlier_format_keeps_its_fields_and_gets_the_default_policy(version, absent):
    fields = json.loads(BUNDLE.read_bytes()) | {"format_version": version}
    absent = absent | {"policy", "segmenter_checksum"}
    stored = {name: value for name, value in fields.items() if name not in absent}
    bundle = Bundle.model_validate(stored)
    assert list(json.loads(bundle.model_dump_json()).items()) == list(stored.items())
    assert dict(bundle.policy) == {
        "max_occlusion_ratio": 0.2,
        "max_occlusion_ratio_to_reject": 0.009,
        "min_confidence_to_reject": 0.85,
        "cut_off_margins": (0.12, 0.04),
        "max_attempt_distance": 0.6,
        "min_impostor_distance": 0.8,
        "min_two_writer_distance": 0.5,
    }


def test_checksum_covers_the_policy(tmp_path):
    checksum = load_model(write_bundle(tmp_path)).checksum
    update_bundle(tmp_path, policy={"max_occlusion_ratio": 0.1})
    model = load_model(tmp_path)
    assert (model.bundle.policy.max_occlusion_ratio, model.checksum == checksum) == (0.1, False)


def test_bundle_of_another_segmenter_serves_with_a_warning(tmp_path, caplog):
    model = load_model(write_bundle(tmp_path))
    assert (model.bundle.segmenter_checksum, caplog.text) == (compute_segmenter_checksum(), "")
    update_bundle(tmp_path, segmenter_checksum="0" * 64)
    assert compute_score(load_model(tmp_path)) == compute_score(model)
    assert "measured with another release's segmenter" in caplog.text


def test_score_follows_the_recorded_constants(tmp_path):
    model = load_model(write_bundle(tmp_path))
    matching = model.bundle.matching.model_dump()
    update_bundle(
        tmp_path, matching=matching | {"typical_distance": 2 * matching["typical_distance"]}
    )
    expected = compute_score(model) + 0.85 * 0.6931
    assert compute_score(load_model(tmp_path)) == pytest.approx(expected, abs=1e-3)
