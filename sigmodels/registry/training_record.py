"""The data and promotion policy of the run that trained a version."""

from pydantic import ConfigDict, Field

from sigmodels.data.manifest import HoldoutSet, Samples
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy
from sigmodels.storage.blobs import Blob, BlobStore
from sigmodels.storage.erased_writers import ErasedWriters
from sigmodels.types import FrozenModel


class TrainingRecord(FrozenModel):
    """The inputs for comparing a version again, and for measuring drift from its data."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    data: Samples
    holdout: HoldoutSet = Field(alias="panel")
    policy: PromotionPolicy = Field(alias="terms")

    @staticmethod
    def get_blob(blobs: BlobStore, version: int) -> Blob:
        return blobs[f"versions/{version}.json"]

    def save(self, blobs: BlobStore, version: int) -> None:
        self.get_blob(blobs, version).write(self.model_dump_json().encode())

    @classmethod
    def load(cls, blobs: BlobStore, version: int) -> "TrainingRecord | None":
        """Return the record without the writers who were erased since, or None if there is none."""
        if not (content := cls.get_blob(blobs, version).read()):
            return None
        stored = cls.model_validate_json(content)
        erased = ErasedWriters.load(blobs)
        scans = erased.filter_samples(stored.holdout.scans)
        holdout = stored.holdout.model_copy(update={"scans": scans})
        return cls(data=erased.filter_samples(stored.data), holdout=holdout, policy=stored.policy)
