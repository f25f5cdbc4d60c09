import numpy as np

from sigmodels.data.manifest import Sample, Samples
from sigmodels.evaluation.audits.drift import detect_drift
from tests.support.signatures import make_scan


def make_samples(indices, brightness=1):
    keys = [f"{writer} {index} {brightness}" for writer in range(1, 16) for index in indices]
    return [Sample(writer="w", label="genuine", image=key) for key in keys]


def read_scan(key):
    writer, index, brightness = key.split()
    return (float(brightness) * make_scan(int(writer), int(index))).astype(np.uint8)


def summarize_drift(brightness):
    before = make_samples(range(4))
    after = before[2:] + make_samples([4, 5], brightness)
    return detect_drift(*map(Samples.from_samples, (before, after)), read_scan).format_summary()


def test_more_scans_from_the_same_scanner_are_not_drift():
    expected = "Since the champion's data, 30 images came and 2 went. No drift was found."
    assert summarize_drift(brightness=1) == expected


def test_a_darker_scanner_is_drift():
    summary = summarize_drift(brightness=0.8)
    assert "paper level" in summary
    assert "aspect ratio" not in summary
