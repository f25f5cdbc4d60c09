"""The types and titles with which an interface displays data checks, evaluations and runs."""

from sigmodels.data.validation import DataValidationError, ValidationResult
from sigmodels.evaluation.metrics.error_rates import RATE_TITLES

__all__ = ["RATE_TITLES", "DataValidationError", "ValidationResult"]
