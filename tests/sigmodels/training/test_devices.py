import pytest
import torch

from sigmodels.errors import BadInputError
from sigmodels.training.loop import resolve_device


def set_accelerator(monkeypatch, name):
    accelerator = torch.device(name) if name else None
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: accelerator)


@pytest.mark.parametrize(
    ("accelerator", "setting", "expected"),
    [
        (None, "auto", "cpu"),
        ("cuda", "auto", "cuda"),
        ("cuda", "cpu", "cpu"),
        ("mps", "mps", "mps"),
    ],
)
def test_the_setting_resolves_to_a_device(monkeypatch, accelerator, setting, expected):
    set_accelerator(monkeypatch, accelerator)
    assert resolve_device(setting) == expected


@pytest.mark.parametrize("accelerator", [None, "mps"])
def test_a_missing_device_is_refused(monkeypatch, accelerator):
    set_accelerator(monkeypatch, accelerator)
    with pytest.raises(BadInputError, match=r"compute\.device is set to cuda"):
        resolve_device("cuda")
