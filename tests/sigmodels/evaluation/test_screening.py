from dataclasses import replace

import numpy as np

from sigmodels.data.dataset import ImageDataset
from sigmodels.diffusion.config import DiffusionConfig
from sigmodels.evaluation.audits.screening import screen_forgeries, screen_samples
from sigmodels.imaging.preprocessing import PreprocessingConfig
from tests.support.signatures import make_dataset

PREPROCESSING = PreprocessingConfig()
GENERATOR_PREPROCESSING = DiffusionConfig().canvas
DATASET = make_dataset(genuine=12, forged=0, preprocessing=PREPROCESSING)
IS_TRAIN = np.arange(len(DATASET)) % 12 < 8
TRAIN = DATASET[IS_TRAIN]
UNSEEN = DATASET[~IS_TRAIN]
GENERATOR_TRAIN = make_dataset(genuine=12, forged=0, preprocessing=GENERATOR_PREPROCESSING)[
    IS_TRAIN
]
MEMORIZED = PREPROCESSING.rerender_images(GENERATOR_TRAIN.pixels, GENERATOR_PREPROCESSING)


def test_new_signatures_of_the_same_writer_are_retained():
    retained, result = screen_samples(UNSEEN, TRAIN, MEMORIZED)
    assert retained.mean() > 0.85
    assert result.samples.attributed_percent == result.real.attributed_percent == 100
    assert 0.5 < result.samples.spread / result.real.spread < 2


def test_memorized_training_images_are_detected_as_copies():
    noise = np.random.default_rng(0).normal(0, 8, GENERATOR_TRAIN.pixels.shape)
    noisy = np.clip(GENERATOR_TRAIN.pixels + noise, 0, 255).astype(np.uint8)
    copies = replace(TRAIN, pixels=PREPROCESSING.rerender_images(noisy, GENERATOR_PREPROCESSING))
    _, result = screen_samples(copies, TRAIN, MEMORIZED)
    assert result.copies_percent > 90


def test_samples_of_another_writer_are_not_attributed():
    mislabelled = replace(UNSEEN, writers=np.roll(UNSEEN.writers, 4))
    _, result = screen_samples(mislabelled, TRAIN, MEMORIZED)
    assert result.samples.attributed_percent == 0


def test_blank_samples_are_dropped_even_if_none_remain():
    retained, result = screen_samples(replace(UNSEEN, pixels=0 * UNSEEN.pixels), TRAIN, MEMORIZED)
    assert (retained.sum(), result.blanks, result.samples.spread) == (0, len(UNSEEN), None)


def test_a_generated_forgery_that_is_blank_or_a_copy_is_dropped():
    real = make_dataset(genuine=6, forged=3)
    unseen = make_dataset(genuine=0, forged=6).pixels[3:6]
    pixels = np.stack([real.pixels[0], real.pixels[6], 0 * real.pixels[0], *unseen])
    forgeries = ImageDataset(pixels, np.full(6, "w1"), np.ones(6, bool))
    assert screen_forgeries(forgeries, real).tolist() == [False] * 3 + [True] * 3
