import pytest

from pipelines.config import PRESETS, load_config
from sigmodels.errors import BadInputError


@pytest.mark.parametrize("preset", [file.name.removesuffix(".yaml") for file in PRESETS.iterdir()])
def test_every_preset_round_trips_through_json(preset):
    config = load_config(preset)
    assert type(config).model_validate_json(config.model_dump_json()) == config


def test_later_layers_override_only_their_own_keys(tmp_path):
    (file := tmp_path / "a.yaml").write_text("diffusion: {steps: 5, batch: 3, learning_rate: 1e-3}")
    config = load_config("demo", file, ["diffusion.steps=7", "diffusion.canvas.pen_px=2"])
    assert (config.diffusion.steps, config.diffusion.batch) == (7, 3)
    assert config.diffusion.learning_rate == 0.001
    assert config.diffusion.canvas.height == load_config().diffusion.canvas.height
    assert config.generation == load_config("demo").generation


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("difusion.steps=5", r"Did you mean diffusion\?"),
        ("diffusion.unet.width=[8]", r"Did you mean diffusion\.unet\.widths\?"),
        ("diffusion.steps=-1", r"diffusion\.steps: .*greater than 0, not -1"),
        ("diffusion.steps", "KEY=VALUE"),
        ("diffusion=3", "must hold settings"),
        ("canvas.kind=grey", "diffusion.canvas.kind must be grey"),
        ("seed=[", "not valid YAML"),
    ],
)
def test_an_invalid_setting_gives_a_specific_error(assignment, message):
    with pytest.raises(BadInputError, match=message):
        load_config(assignments=[assignment])


@pytest.mark.parametrize("preset", ["cpu", "demo", "gpu", "paper"])
def test_every_preset_supports_the_siamese_network(preset):
    assert load_config(preset, None, ["verifier.kind=siamese"]).verifier.pairs == 1523


@pytest.mark.parametrize(
    ("content", "assignment", "expected_prefix"),
    [
        ("diffusion: {steps: 5}", "diffusion.batch=0", "--set diffusion.batch=0: diffusion.batch"),
        ("verifier: {steps: 5}", "verifier.steps=-1", "--set verifier.steps=-1: verifier.steps"),
        ("diffusion: {steps: 0}", "diffusion.batch=2", "{file}: diffusion.steps"),
        ("split: {test: 0.5}", "split.validation=0.6", "{file} with --set split.validation=0.6"),
        ("seed: 1\nseed: 2", "seed=3", "{file} is not valid YAML: it sets seed twice"),
    ],
)
def test_an_error_names_the_layer_that_set_the_value(
    tmp_path, content, assignment, expected_prefix
):
    (file := tmp_path / "a.yaml").write_text(content)
    with pytest.raises(BadInputError) as raised:
        load_config("cpu", file, [assignment])
    assert str(raised.value).startswith(expected_prefix.format(file=file))


def test_the_removed_stroke_matcher_is_refused_with_the_upgrade_step(tmp_path):
    (file := tmp_path / "a.yaml").write_text("verifier: {kind: stroke_matcher, cells: 180}")
    message = r"verifier\.kind=stroke_matcher can no longer be trained.*delete the schedule"
    with pytest.raises(BadInputError, match=rf"a\.yaml: {message}"):
        load_config(file=file)
    with pytest.raises(BadInputError, match=f"^--set verifier.kind=stroke_matcher: {message}"):
        load_config(assignments=["verifier.kind=stroke_matcher"])
