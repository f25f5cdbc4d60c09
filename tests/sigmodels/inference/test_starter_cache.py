from huggingface_hub import constants

from sigmodels.files import compute_sha256
from sigmodels.inference import starter

load_encoder = starter.load_imagenet_encoder.__wrapped__


def test_encoder_is_converted_again_only_if_the_cache_is_corrupt(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    content = load_encoder().content
    assert compute_sha256(content) == starter.ENCODER_SHA256
    (cache_path,) = tmp_path.rglob("*.onnx")
    modified_ns = cache_path.stat().st_mtime_ns
    assert (load_encoder().content, cache_path.stat().st_mtime_ns) == (content, modified_ns)
    cache_path.write_bytes(content[:-1])
    assert load_encoder().content == cache_path.read_bytes() == content


def test_encoder_loads_without_a_writable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "file"))
    assert compute_sha256(load_encoder().content) == starter.ENCODER_SHA256
