"""The content-addressed image store: lossless PNGs, named by the hash of their pixels."""

import io
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import safetensors.numpy
from PIL import Image

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Sample, Samples
from sigmodels.documents.document import read_signed_page
from sigmodels.documents.reading import compute_pixel_hash, encode_png
from sigmodels.documents.regions import Region
from sigmodels.documents.sample import SignatureSample, extract_samples
from sigmodels.documents.scan import Scan
from sigmodels.errors import NoSignatureError, UnusableImageError
from sigmodels.files import compute_sha256
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.imaging.scan_simulation import simulate_bitonal_scan
from sigmodels.imaging.signature_area import crop_and_trace
from sigmodels.imaging.strokes import Strokes
from sigmodels.inference.quality import TracedSignature
from sigmodels.parallel import map_threaded
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.seeds import create_rng
from sigmodels.storage.blobs import Blob, BlobStore
from sigmodels.types import ImageArray


class ImageStore:
    """Greyscale images and their cached strokes. Every `image` parameter is a pixel hash."""

    def __init__(self, blobs: BlobStore, code_version: str = "") -> None:
        """Data derived from a scan is cached under `code_version`."""
        self._blobs = blobs
        self._code_version = code_version[:16]

    def put(self, grey: ImageArray, text: Mapping[str, str] | None = None) -> str:
        """Store `grey` (H, W) with the PNG metadata `text`, and return its hash."""
        image = compute_pixel_hash(grey)
        if not (blob := self._get_image_blob(image)).exists():
            blob.write(encode_png(grey, text))
        return image

    def get(self, image: str) -> ImageArray:
        return np.asarray(Image.open(io.BytesIO(self.read_png(image))))

    def read_png(self, image: str) -> bytes:
        return self._get_image_blob(image).read_required()

    def delete(self, image: str) -> None:
        self._get_image_blob(image).delete()
        self._get_strokes_blob(image, "traced").delete()

    def ingest(self, content: bytes, region: Region, blocklist: Container[str] = ()) -> str:
        """Store a user's file if it holds a signature. A file seen before is not decoded again.

        Args:
            content: The file's bytes.
            region: The page and box to read.
            blocklist: The hashes of images that must not be stored.

        Returns:
            The hash of the scan.
        """
        key = compute_sha256(compute_sha256(content) + repr(region))
        receipt = self._blobs[f"admitted/{self._code_version}/{key}"]
        if (stored_hash := receipt.read()) and self._get_image_blob(stored_hash.decode()).exists():
            return stored_hash.decode()
        grey, sample = read_signed_page(content, region)
        if (image := compute_pixel_hash(grey)) not in blocklist:
            self._save_traced(image, sample)
            self.put(grey)
            receipt.write(image.encode())
        return image

    def load_signature(self, image: str, config: PreprocessingConfig | None = None) -> ImageArray:
        """Return the signature's crop without print, or the whole scan if `config` is uncropped."""
        scan = self.get(image)
        return scan if config and config.kind == "uncropped" else _extract_signature(scan).crop

    def load_traced(self, image: str) -> TracedSignature:
        """Return the scan's strokes and quality measurements, which are computed once."""
        if content := self._get_strokes_blob(image, "traced").read():
            return TracedSignature.from_arrays(safetensors.numpy.load(content))
        return self._save_traced(image, _extract_signature(self.get(image)))

    def load_strokes(self, image: str, bitonal: bool = False) -> Strokes:
        """Return the strokes of the scan or of its `bitonal` version, which are traced once."""
        if not bitonal:
            return self.load_traced(image).strokes
        blob = self._get_strokes_blob(image, "bitonal")
        if content := blob.read():
            return Strokes.from_arrays(safetensors.numpy.load(content))
        strokes = crop_and_trace(self._simulate_bitonal(image)).strokes
        blob.write(safetensors.numpy.save(strokes.to_arrays()))
        return strokes

    def preprocess_image(
        self, image: str, config: PreprocessingConfig, bitonal: bool = False
    ) -> ImageArray:
        """Return the model input (H, W) of the scan or of its `bitonal` version."""
        if config.is_traced:
            return config.render_strokes(self.load_strokes(image, bitonal))
        scan = self._simulate_bitonal(image) if bitonal else self.load_signature(image, config)
        return config.preprocess_scan(scan)

    def preprocess_samples(
        self,
        scans: Samples,
        config: PreprocessingConfig,
        bitonal: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> Samples:
        """Store the model input of each scan, inverted to dark on light like all stored images.

        Args:
            scans: The stored scans.
            config: The preprocessing.
            bitonal: Whether to store the input of each scan's bitonal version too.
            progress: Called after each scan.

        Returns:
            `scans` with the hashes of the preprocessed images.
        """

        def preprocess_sample(sample: Sample) -> Sample:
            hashes = {"image": self.put(255 - self.preprocess_image(sample.image, config))}
            if bitonal:
                with suppress(UnusableImageError):  # Binarization can remove a faint signature.
                    pixels = self.preprocess_image(sample.image, config, bitonal=True)
                    hashes["bitonal"] = self.put(255 - pixels)
            return sample.model_copy(update=hashes)

        samples = map_threaded(preprocess_sample, scans.samples, len(scans.samples), progress)
        return Samples(samples=tuple(samples))

    def load_dataset(self, samples: Samples) -> ImageDataset:
        """Load the images (N, H, W) that `preprocess_samples` stored."""

        def load_pixels(images: Sequence[str]) -> ImageArray:
            return 255 - np.array(list(map_threaded(self.get, images, len(images))), dtype=np.uint8)

        images = samples.list_image_hashes()
        bitonal_images = tuple(sample.bitonal or sample.image for sample in samples.samples)
        bitonal_pixels = None if bitonal_images == images else load_pixels(bitonal_images)
        return ImageDataset.from_samples(samples, load_pixels(images), bitonal_pixels)

    def _save_traced(self, image: str, sample: SignatureSample) -> TracedSignature:
        traced = TracedSignature.from_sample(sample)
        self._get_strokes_blob(image, "traced").write(safetensors.numpy.save(traced.to_arrays()))
        return traced

    def _simulate_bitonal(self, image: str) -> ImageArray:
        return simulate_bitonal_scan(self.load_signature(image), create_rng("cheque", image))

    def _get_strokes_blob(self, image: str, kind: Literal["traced", "bitonal"]) -> Blob:
        return self._blobs[f"strokes/{self._code_version}/{kind}/{image[:2]}/{image}.safetensors"]

    def _get_image_blob(self, image: str) -> Blob:
        return self._blobs[f"images/{image[:2]}/{image}.png"]


def _extract_signature(scan: ImageArray) -> SignatureSample:
    """A stored scan is either a page with one signature, or the box around one."""
    with suppress(NoSignatureError):
        if len(samples := extract_samples(Scan(scan))) == 1:
            return samples[0]
    return extract_samples(Scan(scan), assume_signature=True)[0]
