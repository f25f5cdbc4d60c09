import contextlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sigmodels.documents.reading import (
    SYNTHETIC_METADATA_KEY,
    compute_pixel_hash,
    encode_png,
    read_grey,
)
from sigmodels.errors import UnusableImageError
from tests.support.signatures import encode_image, make_scan

GREY = make_scan()
IMAGE = Image.fromarray(GREY)


def make_transparent(level):
    return Image.merge("LA", [Image.new("L", IMAGE.size, level), Image.fromarray(255 - GREY)])


def encode_with_exif_rotation(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_image(IMAGE.rotate(90, expand=True), format, exif=exif.tobytes())


HEIC = Path(__file__).with_name("heic")
"""`IMAGE`, encoded in advance, since the HEIF library only decodes."""
FILES = {
    "png": lambda: encode_image(GREY),
    "palette": lambda: encode_image(IMAGE.convert("RGB").quantize(256)),
    "16-bit png": lambda: encode_image(GREY.astype(np.uint16) * 257),
    "16-bit tiff": lambda: encode_image(GREY.astype(np.uint16) * 257, "TIFF"),
    "float tiff": lambda: encode_image(GREY.astype(np.float32) / 255, "TIFF"),
    "cmyk jpeg": lambda: encode_image(IMAGE.convert("CMYK"), "JPEG", quality=95),
    "cmyk tiff": lambda: encode_image(IMAGE.convert("CMYK"), "TIFF"),
    "bmp": lambda: encode_image(GREY, "BMP"),
    "webp": lambda: encode_image(GREY, "WEBP", lossless=True),
    "jpeg 2000": lambda: encode_image(GREY, "JPEG2000"),
    "heic": lambda: (HEIC / "upright.heic").read_bytes(),
    "transparent background": lambda: encode_image(make_transparent(0).convert("RGBA")),
    "exif jpeg": lambda: encode_with_exif_rotation("JPEG"),
    "exif png": lambda: encode_with_exif_rotation("PNG"),
    "exif tiff": lambda: encode_with_exif_rotation("TIFF"),
    "exif heic": lambda: (HEIC / "turned.heic").read_bytes(),
}


@pytest.mark.parametrize("variant", FILES)
def test_every_format_decodes_to_the_same_image(variant):
    grey = read_grey(FILES[variant]())
    assert grey.shape == GREY.shape
    assert np.abs(grey.astype(int) - GREY).mean() < 3


def test_one_bit_tiff_reads_as_black_on_white():
    file = encode_image(Image.fromarray(GREY > 150), "TIFF", compression="group4")
    assert np.array_equal(read_grey(file), np.where(GREY > 150, 255, 0))


def test_white_ink_on_a_transparent_background_is_inverted():
    assert np.array_equal(read_grey(encode_image(make_transparent(255))), GREY)


def test_an_image_has_one_hash_in_any_lossless_format():
    hashes = {
        compute_pixel_hash(read_grey(FILES[variant]())) for variant in ("png", "bmp", "16-bit tiff")
    }
    assert hashes == {compute_pixel_hash(GREY)}
    assert compute_pixel_hash(GREY) != compute_pixel_hash(GREY.reshape(GREY.shape[::-1]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<html>", "is not a PNG"),
        (encode_image(GREY)[:2000], "damaged"),
        (encode_image(Image.new("1", (9000, 9000))), "megapixels"),
        (encode_png(GREY, {SYNTHETIC_METADATA_KEY: "true"}), "generated sample"),
    ],
    ids=range(5),
)
def test_an_unusable_file_is_refused_with_its_cause(content, message):
    with pytest.raises(UnusableImageError, match=message):
        read_grey(content)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "TIFF", "BMP"]), st.integers(0, 200), st.binary(max_size=6))
def test_a_corrupted_file_is_read_or_refused_but_never_crashes(format, offset, junk):
    content = encode_image(GREY[:40, :40], format)
    with contextlib.suppress(UnusableImageError):
        assert read_grey(content[:offset] + junk + content[offset + 4 :]).ndim == 2


@pytest.mark.parametrize(
    "prefix", [b"\xef\xbb\xbf", b"Content-Type: pdf\r\n\r\n", bytes(1024)], ids=len
)
def test_a_pdf_with_a_prefix_is_read(prefix):
    content = encode_image(GREY, "PDF", resolution=300)
    assert np.array_equal(read_grey(prefix + content), read_grey(content))


def test_an_image_whose_metadata_quotes_a_pdf_header_is_an_image():
    assert np.array_equal(read_grey(encode_png(GREY, {"Source": "%PDF-1.7"})), GREY)
