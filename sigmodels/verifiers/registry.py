"""The registry of trainable verifiers. To add one, list its class in `VERIFIERS`."""

from pathlib import Path

from sigmodels.inference.verifier_spec import VerifierSpec
from sigmodels.verifiers.base import Verifier
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.pair_classifier import PairClassifier
from sigmodels.verifiers.siamese import Siamese

VERIFIERS: dict[str, type[Verifier]] = {
    MatcherTrainer.kind: MatcherTrainer,
    PairClassifier.kind: PairClassifier,
    Siamese.kind: Siamese,
}


def load_verifier(directory: Path) -> Verifier:
    """Load a saved verifier of any registered kind."""
    return VERIFIERS[VerifierSpec.read(directory).kind].load(directory)
