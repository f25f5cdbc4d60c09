"""Detecting the signatures in a document."""

from pathlib import Path

from pydantic import Field

from inkproof.api.client import Client
from inkproof.api.inputs import BoxLike, ImageLike, PathLike, to_document
from inkproof.api.output_files import write_output_file
from sigmodels.documents.reading import encode_png
from sigmodels.errors import BadInputError
from sigmodels.types import FrozenModel

BoxCoordinates = tuple[float, float, float, float]


class FoundSignature(FrozenModel):
    """One signature in a document."""

    page: int
    """Its page, from 1."""
    box: BoxCoordinates
    """Its left, top, right and bottom, in fractions of the page as it is displayed."""
    confidence: float
    """The segmenter's confidence that it is a signature, from 0 to 1."""
    file: Path | None = Field(default=None, exclude_if=lambda file: not file)
    """The file that it was saved to, if `out` was given."""
    png: bytes = Field(exclude=True, repr=False)
    """The signature with the print removed. It is not in the JSON."""


class FoundSignatures(FrozenModel):
    """The signatures in a document."""

    signatures: list[FoundSignature]
    """In descending order of confidence. It is empty if there is none."""


def find(
    client: Client,
    document: ImageLike,
    *,
    page: int | None = None,
    box: BoxLike | None = None,
    out: PathLike | None = None,
) -> FoundSignatures:
    """Detect the signatures in a document.

    Args:
        document: A scan, a photograph or a PDF.
        page: The only page to search, from 1.
        box: The only region to search: left, top, right and bottom, in fractions of the page.
        out: A directory in which to save each signature as a PNG.
    """
    source = to_document(document, "The document", page, box)
    stem = source.source.stem[:100] if isinstance(source.source, Path) else "signature"
    signatures = [
        FoundSignature(
            page=sample.page,
            box=sample.box,
            confidence=sample.confidence,
            file=Path(out, f"{stem}-{number}-page-{sample.page}.png") if out else None,
            png=encode_png(sample.crop),
        )
        for number, sample in enumerate(source.find_signatures(), 1)
    ]
    contents = {signature.file: signature.png for signature in signatures if signature.file}
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise BadInputError(f"{path} exists. Choose another directory.")
    for path, content in contents.items():
        write_output_file(path, content, inputs=())
    return FoundSignatures(signatures=signatures)
