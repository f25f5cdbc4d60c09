"""Training runs under bfloat16 autocast, which must not affect image operations."""

import pytest
import torch

from sigmodels.diffusion.conditions import ExampleSampler
from sigmodels.training.tensors import to_image_tensor, to_imagenet_input
from sigmodels.training.warps import warp_writers
from sigmodels.verifiers.variants import distort_images
from sigmodels.verifiers.wavelet import CHC
from tests.support.signatures import make_dataset

OPERATIONS = {
    "distortions": distort_images,
    "warps": warp_writers,
    "imagenet input": lambda images: to_imagenet_input(images, 48),
    "wavelet map": CHC("db2"),
    "conditions": lambda _: (
        ExampleSampler(make_dataset().select_genuine(), True, "cpu").sample_batch(8)[1].means
    ),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_an_image_operation_gives_the_same_pixels_under_autocast(operation):
    def run_operation(enabled):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            return operation(to_image_tensor(make_dataset().pixels, "cpu"))

    torch.testing.assert_close(run_operation(True), run_operation(False), rtol=0, atol=0)
