"""Promote the challenger if it passes the checks against the model in service."""

from typing import Annotated

from zenml import get_step_context, step

from sigmodels.data.manifest import HoldoutSet, Samples
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy
from sigmodels.evaluation.selection.promotion_checks import Promotion
from sigmodels.registry.promotion import Promoter
from sigmodels.registry.training_record import TrainingRecord
from steps.provenance import compute_promotion_code_hash
from steps.storage import get_image_store, get_model_store
from steps.tracking import track_step


@step(name="promote", enable_cache=False)
def promote_challenger(
    version: int, signatures: Samples, holdout: HoldoutSet, policy: PromotionPolicy
) -> Annotated[Promotion, "promotion"]:
    """Decide the promotion. It is the only decision that uses the test writers."""
    store = get_model_store()
    actor = f"the run {get_step_context().pipeline_run.name}"
    promoter = Promoter(store.registry, store.blobs, actor)
    with track_step("Comparing with the model in service", policy.promotion) as run:
        TrainingRecord(data=signatures, holdout=holdout, policy=policy).save(store.blobs, version)
        if promoter.was_rolled_back(version):
            reason = "Not promoted: it was rolled back, so only `models promote` brings it back."
            return Promotion(outcome="refused", reason=reason)
        promotion = promoter.promote(
            version, holdout, get_image_store(), policy, compute_promotion_code_hash()
        )
        run.log_file("model_card.md", store.registry.get_version(version).description or "")
        return promotion
