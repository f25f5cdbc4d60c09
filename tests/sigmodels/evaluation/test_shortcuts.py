import numpy as np
import pytest

from sigmodels.data.manifest import Sample, Samples
from sigmodels.evaluation.audits.shortcuts import audit_shortcuts
from sigmodels.imaging.preprocessing import PreprocessingConfig
from tests.support.signatures import make_scan

SAMPLES = Samples.from_samples(
    Sample(writer=str(writer), label=label, image=f"{writer} {index} {label}")
    for writer in range(10)
    for index in range(6)
    for label in ("genuine", "forged")
)


def read_scan(key):
    """Return a scan whose paper is darker if it is a forgery."""
    writer, index, label = key.split()
    brightness = 0.8 if label == "forged" else 1
    return (brightness * make_scan(int(writer), int(index), label)).astype(np.uint8)


def run_audit(samples, kind="strokes"):
    config = PreprocessingConfig(kind=kind)
    return audit_shortcuts(samples, read_scan, lambda key: config.preprocess_scan(read_scan(key)))


@pytest.mark.parametrize(("kind", "still_leaks"), [("strokes", False), ("grey", True)])
def test_the_paper_level_leaks_the_label_unless_strokes_are_traced(kind, still_leaks):
    shortcuts = {shortcut.cue: shortcut for shortcut in run_audit(SAMPLES, kind).shortcuts}
    assert shortcuts["paper level"].eer_percent["raw"].value == 0
    assert shortcuts["paper level"].leaks_label("preprocessed") == still_leaks


def test_data_without_forgeries_has_no_audit():
    assert "No audit" in run_audit(SAMPLES.select_genuine()).format_summary()
