import pytest
import torch

from sigmodels.diffusion import training
from sigmodels.diffusion.config import DiffusionConfig
from sigmodels.errors import InkproofError
from sigmodels.storage.blobs import BlobStore
from sigmodels.training.loop import TrainingContext, run_training_loop
from sigmodels.training.muon import orthogonalize_matrix
from tests.support.resuming import assert_resumes_exactly
from tests.support.signatures import SMALL_PREPROCESSING, make_dataset


def test_a_killed_generator_ends_with_the_same_weights(tmp_path):
    unet = {"widths": (16, 16), "blocks": (1, 1), "embedding": 16, "attention_levels": 1}
    config = DiffusionConfig(canvas=SMALL_PREPROCESSING, unet=unet, steps=8, batch=4)

    def classify_pairs(real, estimate):
        return (real - estimate).abs().mean((1, 2, 3))

    def fit_generator(context):
        return training.train_generator(
            make_dataset().select_genuine(), classify_pairs, config, 0, context
        )

    assert_resumes_exactly(fit_generator, tmp_path)


def test_divergence_stops_training_and_is_not_saved(tmp_path):
    model, checkpoint = torch.nn.Linear(1, 1), BlobStore(str(tmp_path))["checkpoint"]
    with pytest.raises(InkproofError, match="diverged"):
        run_training_loop(
            model,
            [torch.optim.SGD(model.parameters())],
            lambda step: {"loss": model.weight.sum() * torch.nan},
            steps=3,
            decay_fraction=0,
            seed=0,
            context=TrainingContext(checkpoint=checkpoint, checkpoint_seconds=0),
        )
    assert not checkpoint.exists()


@pytest.mark.parametrize("shape", [(16, 72), (72, 16)])
def test_orthogonalising_approaches_the_svds_answer(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize_matrix(matrix) - left @ right, 2) < 0.35
