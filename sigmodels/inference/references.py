"""One signer's references: selecting them from files, and their stored form for one model."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from sigmodels.documents.sample import SignatureSample
from sigmodels.errors import BadInputError, format_list
from sigmodels.imaging.skeleton import Skeleton
from sigmodels.inference.decision_rule import DecisionPolicy
from sigmodels.inference.reasons import Flag, ReasonCode
from sigmodels.inference.scorer import Template
from sigmodels.inference.similarity import IMPOSTOR_DISTANCE, SAME_WRITER_DISTANCE
from sigmodels.types import FloatArray

FORMAT_VERSION = 4
"""Of `PreparedReferences.to_bytes`. Templates of another version are recomputed from the crops."""
MAX_REFERENCES = 50


class NamedSkeleton(NamedTuple):
    name: str
    skeleton: Skeleton


class PreparedReferences(NamedTuple):
    """Everything that verification needs of one signer's references, for one model."""

    template: Template
    skeletons: list[NamedSkeleton]
    """Of every reference, excluded and retired ones too, for the copy check."""
    flags: list[Flag]
    outliers: dict[int, str]
    """The names of the references that are unlike the rest, by their indices in `template`."""

    def to_bytes(self) -> bytes:
        arrays = self.template.to_arrays()
        for index, reference in enumerate(self.skeletons):
            arrays |= reference.skeleton.to_arrays(f"{index}.")
        names = [reference.name for reference in self.skeletons]
        header = json.dumps([names, self.flags, list(self.outliers.items())])
        return f"{header}\n".encode() + safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> "PreparedReferences":
        header, _, tensors = content.partition(b"\n")
        names, flags, outliers = json.loads(header)
        arrays = safetensors.numpy.load(tensors)
        skeletons = [
            NamedSkeleton(name, Skeleton.from_arrays(arrays, f"{index}."))
            for index, name in enumerate(names)
        ]
        return cls(
            Template.from_arrays(arrays),
            skeletons,
            [Flag(ReasonCode(code), parameters) for code, parameters in flags],
            dict(outliers),
        )


def check_reference_count(count: int) -> None:
    """Raise BadInputError unless `count` is between 1 and MAX_REFERENCES."""
    if not 1 <= count <= MAX_REFERENCES:
        raise BadInputError(f"A signer needs from 1 to {MAX_REFERENCES} references, not {count}.")


def select_signer_samples(
    files: Sequence[Sequence[SignatureSample]],
    enrolled: Sequence[SignatureSample],
    compute_distances: Callable[[Sequence[SignatureSample]], FloatArray],
    policy: DecisionPolicy,
) -> tuple[list[SignatureSample], list[Flag]]:
    """Select the signer's signatures from files that may also hold a witness's.

    Args:
        files: The signatures in each file.
        enrolled: The signer's existing references.
        compute_distances: Returns the pairwise distances (N, N) of N samples.
        policy: Gives the distance up to which two signatures are of one name.

    Returns:
        The selected samples, and a flag for each excluded one.
    """
    samples = [sample for file in files for sample in file]
    if len(samples) == len(files):
        return samples, []
    if len(samples) + len(enrolled) > 2 * MAX_REFERENCES:
        raise BadInputError(
            f"The files hold {len(samples)} signatures. Choose a page, or fewer files."
        )
    is_certain = np.array([len(file) == 1 for file in files for _ in file] + [True] * len(enrolled))
    distances = compute_distances([*samples, *enrolled])
    distance_range = IMPOSTOR_DISTANCE - SAME_WRITER_DISTANCE
    max_distance = SAME_WRITER_DISTANCE + policy.max_attempt_distance * distance_range
    is_similar = distances + distances.T < 2 * max_distance
    np.fill_diagonal(is_similar, True)
    # The only signature in a file is certainly the signer's, so it outvotes all the others.
    votes = is_similar @ np.where(is_certain, len(distances), 1)
    neighbours = is_similar[votes.argmax()]
    in_cluster = neighbours | (is_similar[neighbours].mean(axis=0) >= 0.5)
    if not is_certain.any() and votes[~in_cluster].max(initial=0) >= in_cluster.sum():
        names = format_list([sample.name for sample in samples])
        raise BadInputError(
            "It is not clear which of these signatures are the signer's. Choose by page and "
            f"box, or add a file that has only theirs:{names}"
        )
    is_selected = in_cluster | is_certain
    flags = [
        Flag(ReasonCode.FOREIGN_REFERENCE_EXCLUDED, {"reference": sample.name})
        for index, sample in enumerate(samples)
        if not is_selected[index]
    ]
    return [sample for index, sample in enumerate(samples) if is_selected[index]], flags
