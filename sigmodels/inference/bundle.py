"""A bundle: a directory with a verifier's weights, its calibration and its decision policy."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from sigmodels.errors import InkproofError
from sigmodels.files import compute_checksums, write_atomic
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.imaging.strokes import TRACER_VERSION
from sigmodels.inference.copies.detector import CopyDetector
from sigmodels.inference.decision_rule import DecisionPolicy, DecisionRule, Population
from sigmodels.inference.matching import AlignedConstants, TwoViewConstants
from sigmodels.inference.scorer import Scorer
from sigmodels.segmenter.runtime import compute_segmenter_checksum
from sigmodels.types import FrozenModel

BUNDLE_FILE = "bundle.json"
FORMAT_VERSION = 3
_FIRST_FORMAT_BY_FIELD = {
    "tracer_version": 2,
    "matching": 2,
    "population": 2,
    "policy": 3,
    "segmenter_checksum": 3,
}


class Bundle(FrozenModel):
    """The contents of `bundle.json`. Its checksum depends on the order of these fields."""

    format_version: Literal[1, 2, 3] = 3
    preprocessing: PreprocessingConfig
    tracer_version: int = 1
    """The version of the stroke tracer that made the calibration images."""
    matching: AlignedConstants | TwoViewConstants | None = None
    """A matcher's constants. None for other verifiers and for format 1."""
    rule: DecisionRule
    population: Population | None = None
    """The limits and the result of `inkproof calibrate`. Later models inherit them."""
    copy_detector: CopyDetector | None = Field(default=None, exclude_if=lambda value: not value)
    """None selects the starter's."""
    trained_on: dict[str, tuple[str, ...]]
    """The shortened hashes of each writer's images, by opaque id."""
    tuned_on: dict[str, tuple[str, ...]]
    checksums: dict[str, str]
    provenance: str
    unlisted_writers: int = Field(default=0, exclude_if=lambda count: not count)
    """The number of writers at other sites of a federation, which keep their hashes."""
    policy: DecisionPolicy = DecisionPolicy()
    segmenter_checksum: str | None = None
    """Identifies the segmenter with which the thresholds and the error rates were measured."""

    @model_validator(mode="after")
    def _require_policy_format(self) -> Self:
        """Reject a policy that the checksum of an earlier format would not cover."""
        if self.format_version < 3 and self.policy != DecisionPolicy():
            raise ValueError(f"a policy needs format_version 3, not {self.format_version}")
        return self

    @model_serializer(mode="wrap")
    def _omit_later_fields(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Keep the checksum of an earlier format, by which recorded decisions name the bundle."""
        return {
            name: value
            for name, value in serialize(self).items()
            if _FIRST_FORMAT_BY_FIELD.get(name, 1) <= self.format_version
        }

    def with_scorer(self, scorer: Scorer, checksums: dict[str, str]) -> "Bundle":
        """Return a copy that records what determines `scorer`'s scores, and its files."""
        fields = {
            "tracer_version": TRACER_VERSION,
            "matching": scorer.constants,
            "checksums": checksums,
            "segmenter_checksum": compute_segmenter_checksum(),
        }
        return self.model_copy(update=fields)

    @staticmethod
    def shorten_hash(image: str) -> str:
        return image[:12]

    def get_seen_images(self) -> set[str]:
        """Return the shortened hashes of all the images that the model was trained or tuned on."""
        image_groups = *self.trained_on.values(), *self.tuned_on.values()
        return {image for images in image_groups for image in images}

    def write(self, directory: Path) -> None:
        write_atomic(directory / BUNDLE_FILE, self.model_dump_json(indent=1).encode())

    @classmethod
    def read(cls, directory: Path) -> "Bundle":
        """Read the bundle in `directory`, and verify the checksums of its files."""
        try:
            fields = json.loads((directory / BUNDLE_FILE).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise InkproofError(
                    f"{directory} was written by a newer Inkproof. Upgrade to use it."
                )
            bundle = cls.model_validate(fields)
            actual_checksums = compute_checksums(directory)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InkproofError(f"The model bundle {directory} is damaged: {error}") from error
        if bundle.tracer_version != TRACER_VERSION:
            raise InkproofError(
                f"{directory} was calibrated with version {bundle.tracer_version} of the stroke "
                f"tracer, and this Inkproof has {TRACER_VERSION}. Use the release that wrote it."
            )
        for name, checksum in bundle.checksums.items():
            if actual_checksums.get(name) != checksum:
                raise InkproofError(
                    f"The model bundle {directory} is damaged: {name} is missing or was changed."
                )
        return bundle
