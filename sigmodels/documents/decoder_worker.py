"""The script that `decoder_process` runs. It imports nothing from this package, to start quickly.

Each pickled request on stdin gets one pickled `(error message, result)` on stdout.
"""

import io
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

PDF_DPI = 300
MAX_PDF_SIDE_PX = 5000


class PdfError(Exception):
    """PDFium rejected the document."""


def count_pdf_pages(content: bytes) -> int:
    with _open_pdf(content) as document:
        return len(document)


def measure_pdf_pages(content: bytes, numbers: Iterable[int]) -> list[int]:
    """Return the pixel count at which each of the pages `numbers` is rendered."""
    with _open_pdf(content) as document:
        sizes = [document.get_page_size(number - 1) for number in numbers]
    return [round(width * height * _compute_scale(width, height) ** 2) for width, height in sizes]


def render_pdf_page(content: bytes, number: int) -> tuple[tuple[int, int], Any, str, int]:
    """Render a page with its annotations and fields, as (size, pixels, raw mode, stride)."""
    from pypdfium2 import raw

    with _open_pdf(content) as document:
        document.init_forms()
        if not document.formenv:  # Without a form, PDFium renders a widget only once flattened.
            with closing(document[number - 1]) as page:
                raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        with closing(document[number - 1]) as page:
            bitmap = page.render(scale=_compute_scale(*page.get_size()))
    with closing(bitmap):  # Python owns the buffer, which is pickled without a copy.
        pixels = pickle.PickleBuffer(bitmap.buffer)
        return (bitmap.width, bitmap.height), pixels, bitmap.mode, bitmap.stride


def decode_image(content: bytes, image_format: str) -> Any:
    """Return the upright Pillow image, with no metadata but its resolution."""
    import pi_heif
    from PIL import Image, ImageOps

    pi_heif.register_heif_opener()
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content), formats=[image_format]))
    image.info = {"dpi": image.info.get("dpi")}
    return image


def _compute_scale(width: float, height: float) -> float:
    return min(PDF_DPI / 72, MAX_PDF_SIDE_PX / max(width, height))


@contextmanager
def _open_pdf(content: bytes) -> Iterator[Any]:
    import pypdfium2

    try:
        with closing(pypdfium2.PdfDocument(content)) as document:
            yield document
    except pypdfium2.PdfiumError as error:
        raise PdfError(str(error).rstrip(".")) from None


def _run_operation(name: str, *arguments: object) -> tuple[str | None, object]:
    operations: list[Callable[..., object]]
    operations = [count_pdf_pages, measure_pdf_pages, render_pdf_page, decode_image]
    try:
        return None, {operation.__name__: operation for operation in operations}[name](*arguments)
    except PdfError as error:
        return f"is a damaged or locked PDF: {error}", None
    except Exception as error:  # Pillow's decoders raise many exception types on a corrupt file.
        return f"is damaged: {str(error).strip()}", None


def main() -> None:
    content = b""
    while True:  # It ends with EOFError when the parent closes the pipe.
        name, new_content, arguments = pickle.load(sys.stdin.buffer)
        content = new_content or content
        pickle.dump(_run_operation(name, content, *arguments), sys.stdout.buffer, protocol=5)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
