"""An input file, on disk or in memory, and the signatures in it."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL.Image import Image

from sigmodels.documents.reading import MAX_PIXELS, PixelReservation, read_file, read_pages
from sigmodels.documents.regions import FULL_PAGE, Box, Region
from sigmodels.documents.sample import SignatureSample, extract_samples
from sigmodels.documents.scan import Scan
from sigmodels.errors import BadInputError, NoSignatureError, UnusableImageError
from sigmodels.files import compute_sha256, escape_file_name
from sigmodels.imaging.ink import resize_image
from sigmodels.types import ImageArray

MAX_SIGNATURES = 200
MAX_TOTAL_CROP_PIXELS = 2 * MAX_PIXELS
MAX_TRAINING_OCCLUSION_RATIO = 0.2
THUMBNAIL_SIDE_PX = 1200


class UnreadableDocumentError(BadInputError):
    """A document cannot be used. The message starts with its name."""


class MissingSignatureError(UnreadableDocumentError):
    """A document is readable, but no signature was detected in it."""


@dataclass(frozen=True)
class Document:
    """A file and the region of it to search. Its methods raise `UnreadableDocumentError`."""

    name: str
    source: Path | bytes | Image
    page: int | None = None
    box: Box | None = None
    reserve_pixels: PixelReservation = field(default=nullcontext, compare=False, repr=False)
    """Held while one page is decoded and searched. See `read_pages`."""

    @classmethod
    def from_path(cls, path: Path, page: int | None = None, box: Box | None = None) -> "Document":
        return cls(escape_file_name(str(path)), path, page, box)

    @classmethod
    def from_row(cls, directory: Path, path: str, page: str = "", box: str = "") -> "Document":
        """Create a document from spreadsheet cells. `path` may have Windows separators."""
        return cls.from_path(directory / path.replace("\\", "/"), *Region.from_strings(page, box))

    def iter_pages(self) -> Generator[Scan, None, None]:
        with self._add_name_to_errors():
            yield from read_pages(self._read_content(), self.page, self.box, self.reserve_pixels)

    def find_signatures(self) -> list[SignatureSample]:
        """Return the signatures in order of descending confidence. There may be none."""
        try:
            return self.require_signatures()
        except MissingSignatureError:
            return []

    def require_signatures(self) -> list[SignatureSample]:
        """Like `find_signatures`, but raise `MissingSignatureError` if there is none."""
        with self._add_name_to_errors(), closing(self.iter_pages()) as pages:
            samples = _collect_samples(pages, self.name)
        if len(samples) == 1:
            return samples
        return [replace(sample, name=f"{self.name} ({sample.location})") for sample in samples]

    def require_single_signature(self) -> SignatureSample:
        with self._add_name_to_errors():
            return _require_single_sample(self.require_signatures())

    def render_thumbnail(self) -> ImageArray:
        """Return the whole of `page`, or of page 1, in grey and at most THUMBNAIL_SIDE_PX long."""
        with closing(replace(self, page=self.page or 1, box=None).iter_pages()) as pages:
            grey = next(pages).grey
            scale = min(1, THUMBNAIL_SIDE_PX / max(grey.shape))
            return resize_image(grey, *(round(scale * length) for length in grey.shape))

    def load_content(self) -> "Document":
        """Return a copy that holds the file in memory, and is unaffected by changes on disk."""
        return replace(self, source=self._read_content())

    def compute_checksum(self) -> str:
        content = self._read_content()
        return compute_sha256(content if isinstance(content, bytes) else content.tobytes())

    def _read_content(self) -> bytes | Image:
        content = read_file(self.source) if isinstance(self.source, Path) else self.source
        if isinstance(content, UnusableImageError):
            raise UnreadableDocumentError(f"{self.name} {content}.")
        return content

    @contextmanager
    def _add_name_to_errors(self) -> Iterator[None]:
        name = f"{self.name} (inside the box)" if self.box else self.name
        try:
            yield
        except NoSignatureError as error:
            raise MissingSignatureError(f"{name} {error}.") from None
        except UnusableImageError as error:
            raise UnreadableDocumentError(f"{name} {error}.") from None


def read_signed_page(content: bytes, region: Region) -> tuple[ImageArray, SignatureSample]:
    """Read a file of a labelled data set, which must have exactly one signature in `region`.

    Returns:
        The (H, W) grey pixels of the page or box that holds the signature, and the signature.

    Raises:
        UnusableImageError: The file is unreadable, or has no single unoccluded signature.
    """
    last_page: dict[int, ImageArray] = {}

    def cache_page(scan: Scan) -> Scan:
        last_page.clear()
        last_page[scan.page] = scan.grey
        return scan

    sample = _require_single_sample(_collect_samples(map(cache_page, read_pages(content, *region))))
    if sample.occlusion_ratio > MAX_TRAINING_OCCLUSION_RATIO:
        raise UnusableImageError("has too much print or a stamp over its signature")
    if sample.page not in last_page:
        cache_page(next(read_pages(content, sample.page, region.box)))
    return last_page[sample.page], sample


def _collect_samples(pages: Iterable[Scan], name: str = "") -> list[SignatureSample]:
    """Extract the signatures of all `pages`, retaining only their crops."""
    samples: list[SignatureSample] = []
    last_error = None
    for scan in pages:
        try:
            samples += extract_samples(scan, name, assume_signature=scan.box != FULL_PAGE)
        except NoSignatureError as error:
            last_error = error.with_traceback(None)
        del scan  # Free this page before the next is decoded.
        if len(samples) > MAX_SIGNATURES:
            raise UnusableImageError(f"has more than {MAX_SIGNATURES} signatures. Choose a page")
        if sum(sample.crop.size for sample in samples) > MAX_TOTAL_CROP_PIXELS:
            limit = f"{MAX_TOTAL_CROP_PIXELS / 1e6:g} megapixels"
            raise UnusableImageError(f"has more than {limit} of signatures. Choose a page")
    if last_error and not samples:
        raise last_error
    return sorted(samples, key=lambda sample: -sample.confidence)


def _require_single_sample(samples: list[SignatureSample]) -> SignatureSample:
    if len(samples) > 1:
        locations = "; ".join(sample.location for sample in samples[:3])
        if len(samples) > 3:
            locations += "; and more"
        raise UnusableImageError(
            f"has {len(samples)} signatures, at {locations}. Choose one by its page and its box"
        )
    return samples[0]
