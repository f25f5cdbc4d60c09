"""Converting the forms in which a caller may give an image, a box, data, a date or a model."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sigmodels.documents.document import Document
from sigmodels.documents.reading import FILE_TOO_LARGE_MESSAGE, MAX_FILE_BYTES
from sigmodels.documents.regions import Box
from sigmodels.documents.scan import to_uint8
from sigmodels.errors import BadInputError

PathLike = str | os.PathLike[str]
ImageLike = PathLike | bytes | Image.Image | NDArray[Any] | Document
DateLike = str | date
BoxLike = str | Sequence[float]
ModelName = PathLike | int | None
Settings = Mapping[str, object] | Sequence[str]


def to_model_name(model: ModelName) -> str | None:
    """Return `model` as text. A `Path` means a directory, even one called `3` or `starter`."""
    if isinstance(model, os.PathLike) and len(Path(model).parts) == 1:
        return str(Path(model).absolute())
    return None if model is None else str(model)


def to_assignments(settings: Settings) -> Sequence[str]:
    """Return `settings` as the `KEY=VALUE` strings that `--set` takes."""
    if isinstance(settings, Mapping):
        return [f"{key}={json.dumps(value, default=str)}" for key, value in settings.items()]
    return settings


def to_document(
    image: ImageLike, name: str, page: int | None = None, box: BoxLike | None = None
) -> Document:
    """Convert `image` to a document. Messages call it `name` if it has no file name."""
    if page is not None and not isinstance(page, int | np.integer):
        raise BadInputError(f"The page {page!r} is not a whole number.")
    region = _to_box(box)
    if isinstance(image, Document):
        return replace(image, page=page or image.page, box=region or image.box)
    if isinstance(image, str | os.PathLike):
        return Document.from_path(Path(image), page, region)
    if isinstance(image, bytes | bytearray | memoryview):
        if len(image) > MAX_FILE_BYTES:
            raise BadInputError(f"{name} {FILE_TOO_LARGE_MESSAGE}.")
        return Document(name, bytes(image), page, region)
    if isinstance(image, np.ndarray):
        return Document(name, _to_image(image, name), page, region)
    if isinstance(image, Image.Image):
        return Document(name, image, page, region)
    raise BadInputError(
        f"{name} is of type {type(image).__name__}. Give a path, a file's bytes, a Pillow image "
        "or a NumPy array."
    )


def to_reference_documents(
    images: ImageLike | Iterable[ImageLike], page: int | None = None, box: BoxLike | None = None
) -> list[Document]:
    """Convert one image, a collection of images, or an array that stacks them."""
    is_single = not isinstance(images, Iterable) or isinstance(images, str | bytes | bytearray)
    if isinstance(images, np.ndarray):
        is_single = _is_single_image(images) or images.ndim < 3
    collection: Any = [images] if is_single else images
    return [
        to_document(image, f"Reference {number}", page, box)
        for number, image in enumerate(collection, 1)
    ]


def to_source_uris(data: PathLike | Iterable[PathLike]) -> list[str]:
    """Resolve one data source, or several, to absolute paths and URIs."""
    from sigmodels.data.sources import resolve_sources

    is_single = isinstance(data, str | os.PathLike) or not isinstance(data, Iterable)
    sources: Any = [data] if is_single else data
    try:
        return resolve_sources([os.fspath(source) for source in sources])
    except TypeError:
        raise BadInputError(f"The data must be a path or several, not {data!r}.") from None


def to_utc_datetime(value: DateLike | None, end_of_day: bool = False) -> datetime | None:
    """Convert `value` to a naive time in UTC. A date means its start, or its `end_of_day`."""
    try:
        if isinstance(value, str):
            value = (date if len(value.strip()) <= 10 else datetime).fromisoformat(value.strip())
        if isinstance(value, datetime):
            return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        if value is None:
            return None
        return datetime.combine(value, time()) + timedelta(days=1 if end_of_day else 0)
    except (ValueError, TypeError, OverflowError):
        raise BadInputError(f"{value!r} is no date. Write it as 2027-01-31.") from None


def _to_box(box: BoxLike | None) -> Box | None:
    if box is None or isinstance(box, str):
        return Box.from_string(box)
    return Box.from_string(",".join(map(str, np.ravel(box).tolist())) or "nothing")


def _is_single_image(array: NDArray[Any]) -> bool:
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] in {1, 3, 4})


def _to_image(array: NDArray[Any], name: str) -> Image.Image:
    if not (_is_single_image(array) and array.size and array.dtype.kind in "buif"):
        raise BadInputError(
            f"{name} is an array of {array.dtype} with the shape {array.shape}. Give numbers as "
            "(height, width), with a last axis for RGB or RGBA if there is colour."
        )
    if not np.isfinite(array).all() or array.min() < 0:
        raise BadInputError(f"{name} has pixel values that are negative or not finite.")
    pixels = to_uint8(array)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
