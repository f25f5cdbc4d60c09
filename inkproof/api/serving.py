"""The parts of the lower packages that the HTTP service and the app use."""

from sigmodels.documents.document import Document, MissingSignatureError, UnreadableDocumentError
from sigmodels.documents.reading import count_pixels
from sigmodels.host import create_listener, enable_heap_trimming
from sigmodels.inference.decision_rule import Verdict
from sigmodels.inference.references import check_reference_count
from sigmodels.parallel import get_cpu_count
from sigmodels.registry.watcher import ChampionWatcher
from sigmodels.types import FrozenModel, Label

__all__ = [
    "ChampionWatcher",
    "Document",
    "FrozenModel",
    "Label",
    "MissingSignatureError",
    "UnreadableDocumentError",
    "Verdict",
    "check_reference_count",
    "count_pixels",
    "create_listener",
    "enable_heap_trimming",
    "get_cpu_count",
]
