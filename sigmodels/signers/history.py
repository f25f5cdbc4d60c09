"""The kept signatures of a signer: encoding them, and searching them for a copy's original."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import sqlalchemy as sql

from sigmodels.documents.detection import compute_area, compute_intersection_area
from sigmodels.documents.reading import encode_png
from sigmodels.documents.sample import SignatureSample
from sigmodels.imaging.ink import resize_image
from sigmodels.imaging.skeleton import Skeleton
from sigmodels.inference.copies.detector import CopyDetector, CopyMatch, find_best_match
from sigmodels.inference.copies.retrieval import compute_fingerprint, retrieve_top_k
from sigmodels.inference.decision import Assessment
from sigmodels.inference.reasons import Flag, ReasonCode
from sigmodels.inference.references import NamedSkeleton
from sigmodels.signers.schema import kept_signatures
from sigmodels.types import ImageArray

CANDIDATE_COUNT = 2
MAX_CROP_SIDE_PX = 1200
PAPER_NOISE_LEVELS = 6

_COLUMNS = kept_signatures.c
_IS_SIGNER = _COLUMNS.signer == sql.bindparam("signer")
_SELECT_DECISIONS = sql.select(_COLUMNS.decision).where(_IS_SIGNER)
_SELECT_FINGERPRINTS = sql.select(
    *_COLUMNS["fingerprint", "decision", "position", "forged", "document"]
).where(_IS_SIGNER)
_SELECT_SIGNATURE = sql.select(*_COLUMNS["shape", "page", "box"]).where(
    _COLUMNS.decision == sql.bindparam("decision"), _COLUMNS.position == sql.bindparam("position")
)


class Location(Protocol):
    @property
    def page(self) -> int: ...
    @property
    def box(self) -> Sequence[float]: ...


def is_same_location(first: Location, second: Location) -> bool:
    """Return whether most of the smaller box lies in the larger, as a caller's own box does."""
    boxes = np.array([first.box, second.box])
    intersection = compute_intersection_area(*boxes)
    return first.page == second.page and bool(intersection > compute_area(boxes).min() / 2)


@dataclass(frozen=True)
class SignatureHistory:
    """The copy index of one signer, or the part of it that is new since an earlier read."""

    connect: Callable[[], AbstractContextManager[sql.Connection]]
    """Called for each read, so that no transaction is open during a comparison."""
    rows: Sequence[sql.Row[Any]]
    decisions: frozenset[str]
    """The decisions whose signatures have been read."""
    compared_count: int = 0
    """How many of those an earlier read covered. The detector's threshold rises with the total."""

    @classmethod
    def from_database(
        cls,
        connect: Callable[[], AbstractContextManager[sql.Connection]],
        signer: str,
        compared: frozenset[str] = frozenset(),
    ) -> "SignatureHistory":
        """Read the fingerprints of `signer`, except those of the `compared` decisions."""
        query = _SELECT_FINGERPRINTS
        with connect() as connection:
            if compared:
                new_ids = set(connection.scalars(_SELECT_DECISIONS, {"signer": signer})) - compared
                if not new_ids:
                    return cls(connect, [], compared)
                query = query.where(_COLUMNS.decision.in_(new_ids))
            rows = connection.execute(query, {"signer": signer}).all()
        indexed_rows = [row for row in rows if row.fingerprint]
        return cls(connect, indexed_rows, compared | {row.decision for row in rows}, len(compared))

    def select_forgeries(self, except_key: tuple[str, int] | None = None) -> "SignatureHistory":
        """Return only the known forgeries, without the (decision, position) of `except_key`."""
        rows = [
            row for row in self.rows if row.forged and (row.decision, row.position) != except_key
        ]
        return replace(self, rows=rows)

    def flag_copy(
        self, assessment: Assessment, detector: CopyDetector, document: str
    ) -> Assessment:
        """Return `assessment`, with a flag if its signature is a copy of a kept one."""
        if assessment.copy_of:
            return assessment
        match = self.find_original(assessment.sample, detector, document, assessment.nearest)
        if match is None:
            return assessment
        flag = Flag(ReasonCode.COPY_OF_EARLIER_DECISION, {"decision": match.original.name})
        return assessment.with_flag(flag, match)

    def find_original(
        self,
        sample: SignatureSample,
        detector: CopyDetector,
        document: str | None = None,
        baseline: CopyMatch | None = None,
    ) -> CopyMatch | None:
        """Find the kept signature of which `sample` is a copy.

        Args:
            sample: The questioned signature.
            detector: Classifies the best match.
            document: The checksum of the sample's file. A signature is no copy of itself.
            baseline: The sample's best match among the references.

        Returns:
            The match, whose `original.name` is a decision id, or None.
        """
        # A file that was decided several times counts once, or its rows would hide each other.
        unique_rows: dict[bytes, sql.Row[Any]] = {}
        for row in self.rows:
            stored = self._read_signature(row) if row.document == document else None
            if stored and is_same_location(sample, stored):
                continue
            if row.forged or row.fingerprint not in unique_rows:
                unique_rows[row.fingerprint] = row
        fingerprints = list(unique_rows)
        forgeries = [fingerprint for fingerprint in fingerprints if unique_rows[fingerprint].forged]
        shortlist = {
            pool[index]: unique_rows[pool[index]]
            for pool, count in ((forgeries, 1), (fingerprints, CANDIDATE_COUNT))
            for index in retrieve_top_k(sample.skeleton, pool, count)
        }
        candidates = [
            NamedSkeleton(row.decision, Skeleton.from_bytes(stored.shape))
            for row in shortlist.values()
            if (stored := self._read_signature(row))
        ]
        if not candidates:
            return None
        match = find_best_match(sample.skeleton, candidates, baseline)
        history_size = len(fingerprints) + self.compared_count
        return match if detector.detect_copies(match.features, history_size) else None

    def _read_signature(self, row: sql.Row[Any]) -> Any:
        """Return the skeleton and location of `row`, or None if it has been deleted since."""
        key = {"decision": row.decision, "position": row.position}
        with self.connect() as connection:
            return connection.execute(_SELECT_SIGNATURE, key).first()


def encode_signature(sample: SignatureSample) -> dict[str, bytes]:
    """Return the binary columns of `kept_signatures` for `sample`."""
    return {
        "fingerprint": compute_fingerprint(sample.skeleton),
        "shape": sample.skeleton.to_bytes(),
        "png": encode_png(_reduce_crop(sample.crop)),
    }


def _reduce_crop(crop: ImageArray) -> ImageArray:
    """Limit the size of `crop`, and clip the paper's noise, which would dominate the PNG."""
    if (scale := MAX_CROP_SIDE_PX / max(crop.shape)) < 1:
        crop = resize_image(crop, *(round(length * scale) for length in crop.shape))
    levels = np.sort(crop[::7, ::7], axis=None)
    tercile = int(levels[len(levels) // 3])
    median = int(levels[len(levels) // 2])
    if tercile == levels[-1] or median - tercile > PAPER_NOISE_LEVELS:
        return crop
    return np.minimum(crop, max(median - PAPER_NOISE_LEVELS, 1))
