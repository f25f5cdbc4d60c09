"""Small files that declare, or decode to, very large images."""

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from PIL import Image

from sigmodels.documents import decoder_process, document, reading, sample
from sigmodels.documents.document import Document, UnreadableDocumentError
from sigmodels.documents.reading import count_pixels, read_grey
from sigmodels.documents.regions import Box
from sigmodels.errors import UnusableImageError
from tests.support.pdf import build_pdf, build_stream
from tests.support.signatures import encode_image, make_scan

BLANK = Image.new("1", (600, 400), 1)
SIGNATURE = Image.fromarray(make_scan())


def encode_pages(*pages, format="TIFF"):
    return encode_image(pages[0], format, save_all=True, append_images=pages[1:], resolution=300)


def build_image_pdf(entries, data, contents=None):
    return build_pdf(
        b"/Contents 4 0 R/Resources<</XObject<</I 5 0 R>>>>",
        contents or build_stream("", b"595 0 0 842 0 0 cm /I Do"),
        build_stream(f"/Subtype/Image{entries}", data),
    )


def build_jpeg2000(length, mode, **options):
    """Return a codestream of a few hundred bytes, which decodes to `length` × `length` pixels."""
    content = encode_image(Image.new(mode, (64, 64), "gray"), "JPEG2000", no_jp2=True, **options)
    return content[:8] + struct.pack(">6I", length, length, 0, 0, length, length) + content[32:]


@pytest.mark.parametrize("size", [(1_000_000, 1), (1, 1_000_000), (20_001, 30)])
@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", None])
def test_an_image_with_a_side_over_the_limit_is_refused(size, format):
    image = Image.new("1", size)
    with pytest.raises(UnreadableDocumentError) as raised:
        Document("a", encode_image(image, format) if format else image).find_signatures()
    expected = f"a is {size[0]:,}×{size[1]:,} pixels. The longest side may be 20,000."
    assert str(raised.value) == expected


def test_every_header_is_checked_before_the_first_page_is_decoded():
    pages = reading.read_pages(encode_pages(BLANK, Image.new("1", (30_000, 1))))
    with pytest.raises(UnusableImageError, match="30,000×1 pixels"):
        next(pages)


def test_the_pixel_cost_includes_what_the_decoder_allocates():
    assert count_pixels(encode_image(BLANK)) == 240_000
    assert count_pixels(encode_image(BLANK, "TIFF", dpi=(200, 100))) == 480_000
    assert count_pixels(encode_image(BLANK.convert("RGBA"), "JPEG2000")) == 320_000
    # Pillow does not write TileWidth and TileLength, so two private tags are renumbered.
    tiled = encode_image(BLANK, "TIFF", tiffinfo={65000: 32_768, 65001: 32_768})
    for private, tag in (65000, 322), (65001, 323):
        tiled = tiled.replace(struct.pack("<H", private), struct.pack("<H", tag), 1)
    assert count_pixels(tiled) == 32_768**2
    with pytest.raises(UnusableImageError, match="more than 64 megapixels"):
        read_grey(tiled)


@pytest.mark.parametrize("declared_length", [7000, 10], ids=["true size", "false size"])
def test_a_pdf_with_a_huge_jpeg2000_scan_is_refused(declared_length):
    entries = f"/Width {declared_length}/Height {declared_length}/Filter/JPXDecode"
    with pytest.raises(UnusableImageError, match="needs more than 400 MB of memory"):
        read_grey(build_image_pdf(entries, build_jpeg2000(7000, "RGBA")))
    assert read_grey(encode_pages(SIGNATURE, format="PDF")).std() > 10


def test_a_pdf_whose_content_stream_expands_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_PDF_DECODER_BYTES", 150_000_000)
    compressor = zlib.compressobj(1)
    data = b"".join(compressor.compress(bytes(10**7)) for _ in range(30)) + compressor.flush()
    contents = build_stream("/Filter[/FlateDecode/FlateDecode]", zlib.compress(data))
    with pytest.raises(UnusableImageError, match="needs more than 150 MB of memory"):
        read_grey(build_image_pdf("", b"", contents))


def test_a_jpeg2000_file_cannot_exceed_the_memory_for_its_pixel_cost():
    content = build_jpeg2000(1600, "RGB", codeblock_size=(4, 4))
    with pytest.raises(UnusableImageError, match="needs more than 151 MB of memory"):
        read_grey(content)


def test_a_decoder_is_stopped_at_the_cpu_limit(monkeypatch):
    monkeypatch.setattr(decoder_process, "MAX_CPU_SECONDS", 0)
    with pytest.raises(UnusableImageError, match="needs more than 0 seconds"):
        read_grey(build_jpeg2000(3000, "RGB"))


def test_an_idle_decoder_that_has_died_is_replaced():
    content = encode_pages(SIGNATURE, format="PDF")
    expected = read_grey(content)
    for worker in decoder_process._idle_workers.queue:
        worker.process.kill()
        psutil.wait_procs([worker.process])
    assert np.array_equal(read_grey(content), expected)


def test_interleaved_and_concurrent_documents_keep_their_own_pixels():
    def encode_level(level, format):
        return encode_pages(*[Image.new("L", (64, 64), level)] * 2, format=format)

    readers = [reading.read_pages(encode_level(level, "PDF")) for level in (40, 200)]
    assert [next(reader).grey[9, 9] for reader in readers * 2] == [40, 200, 40, 200]
    levels = range(0, 240, 20)
    files = [encode_image(Image.new("L", (64, 64), level), "JPEG2000") for level in levels]
    with ThreadPoolExecutor(3) as executor:
        assert [grey[9, 9] for grey in executor.map(read_grey, files)] == list(levels)


def test_pixels_are_reserved_for_one_page_at_a_time_and_released_on_error(monkeypatch):
    events = []

    @contextmanager
    def reserve_pixels(pixel_count):
        events.append(pixel_count)
        try:
            yield
        finally:
            events.append("released")

    monkeypatch.setattr(document, "MAX_TOTAL_CROP_PIXELS", 1000)
    content = encode_pages(BLANK, SIGNATURE, BLANK)
    with pytest.raises(UnreadableDocumentError, match="megapixels of signatures") as raised:
        Document("a", content, reserve_pixels=reserve_pixels).find_signatures()
    assert raised.traceback  # It still references the reader, so this is no garbage collection.
    assert events == [240_000, "released", make_scan().size, "released"]


def test_blank_pages_do_not_reach_the_detector(monkeypatch):
    monkeypatch.delattr(sample, "detect_signatures")
    assert Document("a", encode_pages(*[BLANK] * 30)).find_signatures() == []


def test_a_thumbnail_shows_the_whole_selected_page_at_a_bounded_size():
    content = encode_pages(BLANK, Image.new("L", (3000, 1500), 90))
    thumbnail = Document("a", content, page=2, box=Box(0, 0, 0.1, 0.9)).render_thumbnail()
    assert np.array_equal(thumbnail, np.full((600, 1200), 90))
    assert Document("a", content).render_thumbnail().shape == (400, 600)
