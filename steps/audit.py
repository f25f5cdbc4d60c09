"""Audits the data for label leakage. The result is reported, and does not affect the run."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Samples
from sigmodels.evaluation.audits.shortcuts import ShortcutAudit, audit_shortcuts
from sigmodels.imaging.preprocessing import PreprocessingConfig
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step


def compute_cache_key() -> str:
    """Hash the code that this module's steps depend on."""
    return compute_code_hash(__name__)


@step(name="audit", cache_policy=CachePolicy(cache_func=compute_cache_key))
def audit_dataset(
    signatures: Samples, preprocessing: PreprocessingConfig
) -> Annotated[ShortcutAudit, "audit"]:
    """Measure how well each cue predicts the label, before and after preprocessing."""
    with track_step("Auditing for shortcuts", preprocessing) as run:
        store = get_image_store()
        audit = audit_shortcuts(
            signatures,
            read=store.get,
            preprocess=lambda image: store.preprocess_image(image, preprocessing),
            progress=run.progress,
        )
        eers = {shortcut.cue: shortcut.eer_percent for shortcut in audit.shortcuts}
        run.log_metrics({"eer_percent": eers})
        return audit
