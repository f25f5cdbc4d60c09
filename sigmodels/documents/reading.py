"""Decoding files into pages within fixed limits, and encoding grey images as PNG."""

import io
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import pi_heif
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngInfo

from sigmodels.documents import decoder_worker
from sigmodels.documents.decoder_process import IsolatedDecoder
from sigmodels.documents.regions import MAX_PAGES, Box, select_page_numbers
from sigmodels.documents.scan import Scan, compute_row_scale
from sigmodels.errors import UnusableImageError
from sigmodels.files import compute_sha256
from sigmodels.types import ImageArray

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif"}
    | {".gif", ".avif", ".jp2", ".j2k", ".jpx", ".jpf", ".pdf"}
)
MAX_FILE_BYTES = 200_000_000
MAX_PIXELS = 64_000_000
MAX_SIDE_PX = 20_000
MAX_PDF_DECODER_BYTES = 400_000_000
DECODER_BASE_BYTES = 100_000_000
DECODER_BYTES_PER_PIXEL = 20
"""About the peak memory per pixel of reading an RGBA page and detecting its signatures."""
SYNTHETIC_METADATA_KEY = "inkproof:synthetic"
"""The PNG text key on every sample from a trained generator."""
FILE_TOO_LARGE_MESSAGE = f"is larger than {MAX_FILE_BYTES // 10**6} MB"

FileContent = bytes | UnusableImageError
"""A file's bytes, or the error that prevented reading them."""
PixelReservation = Callable[[int], AbstractContextManager[object]]
"""Holds a part of a memory budget, given in pixels, for the duration of a `with` block."""

_ISOLATED_FORMATS = ("AVIF", "HEIF", "JPEG2000")
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", *_ISOLATED_FORMATS)
_PDF_HEADER = b"%PDF-"
_MAX_PDF_PREFIX_BYTES = 1024
_PDF_LOCK = threading.Lock()  # MAX_PDF_DECODER_BYTES is a budget for the whole process.
_THUMBNAIL_OR_MASK_BITS = 0b101
_MAX_THUMBNAIL_SIDE_PX = 320
_TOO_MANY_PIXELS = f"has more than {MAX_PIXELS // 10**6} megapixels. Crop it or scan it smaller"

pi_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is lower.


class _Page(NamedTuple):
    """A page whose header has been read."""

    number: int
    pixel_cost: int
    decode: Callable[[], Image.Image]


def read_file(path: Path) -> FileContent:
    try:
        if not path.is_file():
            return UnusableImageError("is not a file" if path.exists() else "does not exist")
        if path.stat().st_size > MAX_FILE_BYTES:
            return UnusableImageError(FILE_TOO_LARGE_MESSAGE)
        return path.read_bytes()
    except ValueError:
        return UnusableImageError("is not a path")
    except OSError as error:
        return UnusableImageError(f"cannot be opened: {error.strerror}")


def read_grey(content: bytes) -> ImageArray:
    """Decode the first page as an upright (H, W) uint8 image."""
    (scan,) = read_pages(content, 1)
    return scan.grey


def read_pages(
    content: bytes | Image.Image,
    page: int | None = None,
    box: Box | None = None,
    reserve_pixels: PixelReservation = nullcontext,
) -> Generator[Scan, None, None]:
    """Decode pages one at a time, after checking the headers of all of them.

    Args:
        content: A file's bytes, or an image, which is not modified.
        page: The 1-based page number, or None for all pages.
        box: The region to crop from each page.
        reserve_pixels: Entered with a page's pixel cost before it is decoded, and exited when
            the next page is requested or the generator is closed.

    Raises:
        UnusableImageError: The file is corrupt, has an unknown format or exceeds a limit.
    """
    with _translate_decoder_errors():
        pages = _list_pages(content, page)
    if any(header.pixel_cost > MAX_PIXELS for header in pages):
        raise UnusableImageError(_TOO_MANY_PIXELS)
    for number, pixel_cost, decode in pages:
        with reserve_pixels(pixel_cost):
            yield _decode_scan(decode, number, box)


def count_pixels(content: bytes, page: int | None = None) -> int:
    """Return the largest pixel cost of the selected pages, or 0 if a header is rejected."""
    try:
        with _translate_decoder_errors():
            return max(header.pixel_cost for header in _list_pages(content, page))
    except UnusableImageError:
        return 0


def compute_pixel_hash(grey: ImageArray) -> str:
    """Return a hash of the pixels that is independent of the file format."""
    return compute_sha256(repr(grey.shape).encode() + grey.tobytes())


def encode_png(grey: ImageArray, text: Mapping[str, str] | None = None) -> bytes:
    """Encode `grey` losslessly, with no metadata but `text`."""
    if not text:  # OpenCV takes a third of Pillow's time, but cannot write text chunks.
        return cv2.imencode(".png", grey)[1].tobytes()
    info = PngInfo()
    for key, value in text.items():
        info.add_text(key, value)
    buffer = io.BytesIO()
    Image.fromarray(grey).save(buffer, "PNG", pnginfo=info, compress_level=1)
    return buffer.getvalue()


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        formats = "PNG, JPEG, TIFF, BMP, WebP, HEIC, GIF, AVIF, JPEG 2000 or PDF"
        raise UnusableImageError(f"is not a {formats} file") from None
    except Image.DecompressionBombError:
        raise UnusableImageError(_TOO_MANY_PIXELS) from None
    except (UnusableImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many exception types on a corrupt file.
        raise UnusableImageError(f"is damaged: {str(error).strip()}") from error


def _decode_scan(decode: Callable[[], Image.Image], number: int, box: Box | None) -> Scan:
    with _translate_decoder_errors():
        return Scan.from_image(decode(), number, box)


def _list_pages(content: bytes | Image.Image, page: int | None) -> list[_Page]:
    if isinstance(content, Image.Image):
        select_page_numbers(page, 1)
        return [_Page(1, _compute_pixel_cost(content), lambda: ImageOps.exif_transpose(content))]
    if not content:
        raise UnusableImageError("is an empty file")
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:  # Images go first, since their metadata may quote a PDF header.
        if _PDF_HEADER not in content[: _MAX_PDF_PREFIX_BYTES + len(_PDF_HEADER)]:
            raise
        return _list_pdf_pages(IsolatedDecoder(content), page)
    # In other formats than TIFF, further frames are previews or an animation.
    frames = _list_tiff_frames(image, max(page or 0, MAX_PAGES) + 1) if _is_tiff(image) else [0]
    pages = []
    for number in select_page_numbers(page, len(frames)):
        if _is_tiff(image):
            image.seek(frames[number - 1])
        pixel_cost = _compute_pixel_cost(image)
        decode = partial(_decode_frame, content, image.format, frames[number - 1], pixel_cost)
        pages.append(_Page(number, pixel_cost, decode))
    return pages


def _is_tiff(image: Image.Image) -> bool:
    return image.format == "TIFF"


def _list_tiff_frames(image: Image.Image, max_pages: int) -> list[int]:
    """Return the indices of the frames that are not thumbnails or masks, tagged or untagged."""
    lengths = {
        index: max(frame.size)
        for index, frame in enumerate(islice(ImageSequence.Iterator(image), 2 * max_pages))
        if not frame.getexif().get(Tag.NewSubfileType, 0) & _THUMBNAIL_OR_MASK_BITS
    }
    thumbnail_length = min(_MAX_THUMBNAIL_SIDE_PX, max(lengths.values(), default=0) / 2)
    return [index for index, length in lengths.items() if length > thumbnail_length] or [0]


def _compute_pixel_cost(image: Image.Image) -> int:
    """Validate the header, and return the page's peak memory in DECODER_BYTES_PER_PIXEL units."""
    if max(image.size) > MAX_SIDE_PX:
        raise UnusableImageError(
            f"is {image.width:,}×{image.height:,} pixels. The longest side may be {MAX_SIDE_PX:,}"
        )
    if SYNTHETIC_METADATA_KEY in image.info:
        raise UnusableImageError("is a generated sample, which nobody signed")
    cost = image.width * image.height * compute_row_scale(image)
    if image.format == "JPEG2000":  # OpenJPEG holds every sample as an int32.
        cost *= max(1, len(image.getbands()) / 3)
    if _is_tiff(image):  # A tile is decoded whole, and may be larger than the image.
        tags = image.getexif()
        cost = max(cost, int(tags.get(Tag.TileWidth, 0)) * int(tags.get(Tag.TileLength, 0)))
    return round(cost)


def _decode_frame(
    content: bytes, image_format: str | None, frame: int, pixel_cost: int
) -> Image.Image:
    if image_format in _ISOLATED_FORMATS:
        max_bytes = DECODER_BASE_BYTES + DECODER_BYTES_PER_PIXEL * pixel_cost
        return IsolatedDecoder(content).run_operation(
            decoder_worker.decode_image, image_format, max_bytes=max_bytes
        )
    image = Image.open(io.BytesIO(content), formats=_FORMATS)  # Transposing breaks later seeks.
    if frame:
        image.seek(frame)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _list_pdf_pages(decoder: IsolatedDecoder, page: int | None) -> list[_Page]:
    run_operation = partial(decoder.run_operation, max_bytes=MAX_PDF_DECODER_BYTES)

    def render_page(number: int) -> Image.Image:
        with _PDF_LOCK:
            size, pixels, raw_mode, stride = run_operation(decoder_worker.render_pdf_page, number)
        return Image.frombytes("RGB", size, pixels, "raw", raw_mode, stride)

    with _PDF_LOCK:
        numbers = select_page_numbers(page, run_operation(decoder_worker.count_pdf_pages))
        pixel_counts = run_operation(decoder_worker.measure_pdf_pages, numbers)
    return [
        _Page(number, pixel_count, partial(render_page, number))
        for number, pixel_count in zip(numbers, pixel_counts, strict=True)
    ]
