"""Synthetic signatures in the forms that tests need."""

import io
from functools import cache

import numpy as np
from PIL import Image

from sigmodels.data.dataset import ImageDataset
from sigmodels.documents.document import Document
from sigmodels.imaging.ink import blur_image
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.synthetic.writers import render_signature

SMALL_PREPROCESSING = PreprocessingConfig(height=32, width=64)


@cache
def make_scan(writer=1, number=1, label="genuine"):
    return render_signature(writer, label, number)


def encode_image(image, format="PNG", **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


@cache
def make_dataset(writers=4, genuine=5, forged=3, preprocessing=SMALL_PREPROCESSING, first=1):
    rows = [
        (writer, number, label)
        for writer in range(first, first + writers)
        for label, count in [("genuine", genuine), ("forged", forged)]
        for number in range(count)
    ]
    return ImageDataset(
        np.stack([preprocessing.preprocess_scan(make_scan(*row)) for row in rows]),
        np.array([f"w{writer}" for writer, _, _ in rows]),
        np.array([label == "forged" for _, _, label in rows]),
    )


def compute_similarity(first, second):
    """Return the correlation of two images, tolerating a shift of about a pixel."""
    return np.corrcoef(blur_image(first, 2).ravel(), blur_image(second, 2).ravel())[0, 1]


@cache
def make_sample(writer=1, number=1, label="genuine"):
    content = encode_image(make_scan(writer, number, label))
    return Document(f"{writer}-{label}-{number}.png", content).require_single_signature()
