"""Inkproof tells a genuine handwritten signature from a skilled forgery.

    result = inkproof.verify("cheque.png", references=["a.png", "b.png"])

Each function calls the `Client` method of its name, and also takes `workspace` and `stack`. Each
name is imported on first use, so verifying loads neither PyTorch nor ZenML.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inkproof.api.batch import BatchResult
    from inkproof.api.calibration import CalibrationResult
    from inkproof.api.client import Client, to_function
    from inkproof.api.detection import FoundSignature, FoundSignatures
    from inkproof.api.erasure import Erasure
    from inkproof.api.evaluation import EvaluationResult
    from inkproof.api.generation import GeneratedFiles
    from inkproof.api.pruning import PruneResult, WriterErasure
    from inkproof.api.registry import ModelList
    from inkproof.api.results import DataCheck, PromotionResult, Rates, TrialRates
    from inkproof.api.reviews import Resolution
    from inkproof.api.signers import Enrolment, RosterResult
    from inkproof.api.training import CheckResult, TrainingResult
    from inkproof.api.verification import JudgedSignature, Verification
    from pipelines.monitoring import MonitorResult
    from sigmodels.errors import BadInputError, CheckFailedError, InkproofError
    from sigmodels.inference.model import VerificationModel
    from sigmodels.inference.reasons import ReasonCode
    from sigmodels.signers.records import DecisionDetails, DecisionRecord, Finding, KeptSignature
    from sigmodels.signers.settings import ReviewSettings
    from sigmodels.signers.store import Reference, SignerChange
    from steps.progress import ProgressEvent

    add_references = to_function(Client.add_references)
    calibrate = to_function(Client.calibrate)
    check = to_function(Client.check)
    enrol = to_function(Client.enrol)
    enrol_roster = to_function(Client.enrol_roster)
    evaluate = to_function(Client.evaluate)
    export_decisions = to_function(Client.export_decisions)
    export_model = to_function(Client.export_model)
    find = to_function(Client.find)
    generate = to_function(Client.generate)
    list_decisions = to_function(Client.list_decisions)
    list_models = to_function(Client.list_models)
    list_references = to_function(Client.list_references)
    list_reviews = to_function(Client.list_reviews)
    list_signer_changes = to_function(Client.list_signer_changes)
    list_signers = to_function(Client.list_signers)
    load_model = to_function(Client.load_model)
    monitor = to_function(Client.monitor)
    promote = to_function(Client.promote)
    prune = to_function(Client.prune)
    remove_signer = to_function(Client.remove_signer)
    resolve = to_function(Client.resolve)
    retire_reference = to_function(Client.retire_reference)
    review_settings = to_function(Client.review_settings)
    rollback = to_function(Client.rollback)
    show_decision = to_function(Client.show_decision)
    train = to_function(Client.train)
    verify = to_function(Client.verify)
    verify_batch = to_function(Client.verify_batch)

_CLASSES_BY_MODULE = {
    "inkproof.api.batch": "BatchResult",
    "inkproof.api.calibration": "CalibrationResult",
    "inkproof.api.client": "Client",
    "inkproof.api.detection": "FoundSignature FoundSignatures",
    "inkproof.api.erasure": "Erasure",
    "inkproof.api.evaluation": "EvaluationResult",
    "inkproof.api.generation": "GeneratedFiles",
    "inkproof.api.pruning": "PruneResult WriterErasure",
    "inkproof.api.registry": "ModelList",
    "inkproof.api.results": "DataCheck PromotionResult Rates TrialRates",
    "inkproof.api.reviews": "Resolution",
    "inkproof.api.signers": "Enrolment RosterResult",
    "inkproof.api.training": "CheckResult TrainingResult",
    "inkproof.api.verification": "JudgedSignature Verification",
    "pipelines.monitoring": "MonitorResult",
    "sigmodels.errors": "BadInputError CheckFailedError InkproofError",
    "sigmodels.inference.model": "VerificationModel",
    "sigmodels.inference.reasons": "ReasonCode",
    "sigmodels.signers.records": "DecisionDetails DecisionRecord Finding KeptSignature",
    "sigmodels.signers.settings": "ReviewSettings",
    "sigmodels.signers.store": "Reference SignerChange",
    "steps.progress": "ProgressEvent",
}
__all__ = [
    "BadInputError",
    "BatchResult",
    "CalibrationResult",
    "CheckFailedError",
    "CheckResult",
    "Client",
    "DataCheck",
    "DecisionDetails",
    "DecisionRecord",
    "Enrolment",
    "Erasure",
    "EvaluationResult",
    "Finding",
    "FoundSignature",
    "FoundSignatures",
    "GeneratedFiles",
    "InkproofError",
    "JudgedSignature",
    "KeptSignature",
    "ModelList",
    "MonitorResult",
    "ProgressEvent",
    "PromotionResult",
    "PruneResult",
    "Rates",
    "ReasonCode",
    "Reference",
    "Resolution",
    "ReviewSettings",
    "RosterResult",
    "SignerChange",
    "TrainingResult",
    "TrialRates",
    "Verification",
    "VerificationModel",
    "WriterErasure",
    "add_references",
    "calibrate",
    "check",
    "enrol",
    "enrol_roster",
    "evaluate",
    "export_decisions",
    "export_model",
    "find",
    "generate",
    "list_decisions",
    "list_models",
    "list_references",
    "list_reviews",
    "list_signer_changes",
    "list_signers",
    "load_model",
    "monitor",
    "promote",
    "prune",
    "remove_signer",
    "resolve",
    "retire_reference",
    "review_settings",
    "rollback",
    "show_decision",
    "train",
    "verify",
    "verify_batch",
]

if not TYPE_CHECKING:  # A type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'inkproof' has no attribute {name!r}")
        for module, names in _CLASSES_BY_MODULE.items():
            if name in names.split():
                return getattr(import_module(module), name)
        from inkproof.api.client import Client, to_function

        return globals().setdefault(name, to_function(getattr(Client, name)))

    def __dir__() -> list[str]:
        return __all__
