"""The Great Expectations suite that a manifest must pass."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as expect
from great_expectations.checkpoint import UpdateDataDocsAction
from great_expectations.data_context.types.base import ProgressBarsConfig

from sigmodels.data.manifest import Manifest
from sigmodels.data.validation import ValidationConfig, find_conflicts
from sigmodels.errors import format_list

COLUMNS = "path", "problem", "writers_of_image", "labels_of_image", "writer_with_a_pair"
_EXTERNAL_ASSET = re.compile(
    r"<script\b.*?</script>|<style\b.*?</style>|<(?:link|img)\b[^>]*>", re.DOTALL
)
_HEAD = """<head>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 1rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; margin: .5rem 0 }
th, td { border-bottom: 1px solid #ddd; padding: .3rem .6rem; text-align: left }
nav, footer, button, .modal, .col-lg-2, .nav-tabs { display: none }
.text-success::before { content: "✓ "; color: #1e8a5a }
.text-danger::before { content: "✗ "; color: #b3261e }
</style>"""


def run_expectations(
    manifest: Manifest, config: ValidationConfig, docs_directory: Path
) -> list[str]:
    """Run the suite, write its Data Docs, and return a message for each failed expectation."""
    table = _build_table(manifest)
    suite: list[expect.Expectation] = [
        expect.ExpectColumnValuesToBeNull(
            column="problem",
            mostly=1 - config.max_unusable_share,
            description=f"At most {config.max_unusable_share:.0%} of the files are unusable.",
        ),
        expect.ExpectColumnValuesToBeBetween(
            column="writers_of_image", max_value=1, description="No image has two writers."
        ),
        expect.ExpectColumnValuesToBeBetween(
            column="labels_of_image", max_value=1, description="No image has two labels."
        ),
        expect.ExpectColumnUniqueValueCountToBeBetween(
            column="writer_with_a_pair",
            min_value=config.min_writers,
            description=f"At least {config.min_writers} writers have two genuine signatures.",
        ),
    ]
    failed_columns = _run_checkpoint(suite, table, docs_directory)
    return [
        _explain_failure(column, manifest, table, config)
        for column in COLUMNS
        if column in failed_columns
    ]


def _build_table(manifest: Manifest) -> pd.DataFrame:
    files = pd.DataFrame([{**dict(entry), "writer": entry.writer} for entry in manifest.entries])
    genuine_images = files["image"].where(files["label"] == "genuine")
    has_pair = genuine_images.groupby(files["writer"]).transform("nunique") >= 2
    return files.assign(
        writers_of_image=files.groupby("image")["writer"].transform("nunique").astype(float),
        labels_of_image=files.groupby("image")["label"].transform("nunique").astype(float),
        writer_with_a_pair=files["writer"].where(has_pair),
    )[list(COLUMNS)]


def _run_checkpoint(
    expectations: list[expect.Expectation], table: pd.DataFrame, docs_directory: Path
) -> set[str]:
    """Return the columns whose expectations failed."""
    with TemporaryDirectory() as project:
        context = gx.get_context(mode="file", project_root_dir=project, cloud_mode=False)
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("inkproof").add_dataframe_asset("manifest")
        definition = gx.ValidationDefinition(
            name="signatures",
            data=asset.add_batch_definition_whole_dataframe("files"),
            suite=context.suites.add(gx.ExpectationSuite("signatures", expectations=expectations)),
        )
        checkpoint = gx.Checkpoint(
            name="signatures",
            validation_definitions=[context.validation_definitions.add(definition)],
            actions=[UpdateDataDocsAction(name="data_docs")],
        )
        outcome = context.checkpoints.add(checkpoint).run(batch_parameters={"dataframe": table})
        site = Path(project, "gx/uncommitted/data_docs/local_site")
        shutil.copytree(site, docs_directory, dirs_exist_ok=True)
    _make_site_offline(docs_directory)
    return {
        result.expectation_config.kwargs["column"]
        for validation in outcome.run_results.values()
        for result in validation.results
        if result.expectation_config and not result.success
    }


def _explain_failure(
    column: str, manifest: Manifest, table: pd.DataFrame, config: ValidationConfig
) -> str:
    if column == "problem":
        unusable = [f"{entry.path} {entry.problem}." for entry in manifest.entries if entry.problem]
        return (
            f"{len(unusable):,} of {len(table):,} files are unusable, and the limit is "
            f"{config.max_unusable_share:.0%} (validation.max_unusable_share):"
            f"{format_list(unusable)}"
        )
    if column == "writer_with_a_pair":
        writers = sorted({entry.writer for entry in manifest.entries})
        return (
            f"Too few writers: {config.min_writers} must have two usable genuine signatures, and "
            f"{table[column].nunique()} do. The writers found are:{format_list(writers)}"
        )
    field = "writer" if column == "writers_of_image" else "label"
    conflicts = [
        " = ".join(f"{entry.path} ({getattr(entry, field)})" for entry in entries)
        for entries in find_conflicts(manifest, field)
    ]
    return f"One image is filed under two {field}s. Remove the wrong file:{format_list(conflicts)}"


def _make_site_offline(site: Path) -> None:
    """Remove the Data Docs' CDN assets and tracking logo, and forbid scripts."""
    shutil.rmtree(site / "static")
    for page in site.rglob("*.html"):
        html = _EXTERNAL_ASSET.sub("", page.read_text(encoding="utf-8"))
        page.write_text(html.replace("<head>", _HEAD, 1), encoding="utf-8")
    # The index page needs JavaScript, so the only validation result replaces it.
    result = next(site.glob("validations/**/*.html"))
    shutil.move(result, site / "index.html")
    shutil.rmtree(site / "validations")
