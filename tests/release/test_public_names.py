"""The names that programs written against ce6a0f5 use are all still there."""

import inspect
import re
from pathlib import Path
from typing import get_args

import click
import requests
import typer
from pydantic import BaseModel

import inkproof
from inkproof.cli import app
from pipelines.config import TrainingConfig
from pipelines.federation import SimulationConfig
from pipelines.paper_settings import DiffusionPaper, FederatedPaper, SiamesePaper
from pipelines.stacks.definition import StackDefinition
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy
from sigmodels.verifiers.registry import VERIFIERS
from tests.support.serving import EXAMPLES, REFERENCES, post_form, run_server

REPOSITORY = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("public_names_ce6a0f5.txt")
DELIBERATE_REMOVALS = (
    r"command inkproof signers decisions( .*)?",
    r"python (DecisionRecord|DecisionDetails|Resolution)\.id",
    r"http \w+ /v1/(reviews|decisions)\S* 200(\.reviews|\.decisions)?\.id",
    r"setting verifier-stroke_matcher\..*",
)
"""Each has an upgrade step in the changelog."""


def list_fields(prefix, annotation):
    """Yield the dotted paths of the serialized fields of every model within `annotation`."""
    for argument in get_args(annotation):
        yield from list_fields(prefix, argument)
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield f"{prefix}.{name}"
            if not field.exclude:
                yield from list_fields(f"{prefix}.{name}", field.annotation)


def list_python_names():
    for name in inkproof.__all__:
        yield f"python {name}"
        member = getattr(inkproof, name)
        if inspect.isfunction(member):
            for index, parameter in enumerate(inspect.signature(member).parameters.values()):
                yield f"python {name}({parameter.name}=)"
                if parameter.kind is not parameter.KEYWORD_ONLY:
                    yield f"python {name}({parameter.name} at position {index})"
        else:
            yield from list_fields(f"python {name}", member)


def list_command_names(command, path):
    yield f"command {path}"
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            yield from (
                f"command {path} {flag}" for flag in parameter.opts + parameter.secondary_opts
            )
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_command_names(subcommand, f"{path} {name}")


def list_environment_variables():
    for package in "inkproof", "pipelines", "sigmodels", "steps":
        for path in (REPOSITORY / package).rglob("*.py"):
            for name in re.findall(r"[\"'](INKPROOF_[A-Z_]*[A-Z])[\"']", path.read_text("utf-8")):
                yield f"environment {name}"


def list_http_names(url):
    specification = requests.get(f"{url}/openapi.json").json()

    def list_properties(prefix, schema):
        if "$ref" in schema:
            schema = specification["components"]["schemas"][schema["$ref"].split("/")[-1]]
        for name, child in schema.get("properties", {}).items():
            yield f"{prefix}.{name}"
            yield from list_properties(f"{prefix}.{name}", child)
        for child in *schema.get("anyOf", ()), schema.get("items"):
            if child:
                yield from list_properties(prefix, child)

    for path, operations in specification["paths"].items():
        for method, operation in operations.items():
            route = f"http {method.upper()} {path}"
            yield route
            yield from (f"{route} ?{field['name']}" for field in operation.get("parameters", ()))
            messages = {"request": operation.get("requestBody", {})}
            messages |= {s: r for s, r in operation["responses"].items() if s < "300" or s == "422"}
            for name, message in messages.items():
                yield from (f"{route} {name} {header}" for header in message.get("headers", ()))
                for content in message.get("content", {}).values():
                    yield from list_properties(f"{route} {name}", content.get("schema", {}))


def list_metric_names(url):
    """The service must have answered a verification, or labelled metrics have no samples."""
    text = requests.get(f"{url}/metrics").text
    for name, labels in re.findall(r"^(inkproof_\w+)(\S*)", text, re.MULTILINE):
        yield f"prometheus {name}"
        yield from (f"prometheus {name} {label}" for label in re.findall(r'(\w+)="', labels))


def list_settings_keys():
    roots = {
        "train": TrainingConfig,
        "promote": PromotionPolicy,
        "federate": SimulationConfig,
        "reproduce-diffusion": DiffusionPaper,
        "reproduce-siamese": SiamesePaper,
        "reproduce-federated": FederatedPaper,
        "stack": StackDefinition,
        **{f"verifier-{kind}": verifier.Config for kind, verifier in VERIFIERS.items()},
    }
    for name, model in roots.items():
        yield from list_fields(f"setting {name}", model)


def list_public_names(service_url):
    return {
        *list_python_names(),
        *list_command_names(typer.main.get_command(app), "inkproof"),
        *list_environment_variables(),
        *list_http_names(service_url),
        *list_metric_names(service_url),
        *list_settings_keys(),
    }


def test_no_public_name_is_removed_by_accident(tmp_path):
    with run_server("serve", "--workspace", tmp_path) as service:
        assert post_form(f"{service.url}/v1/verify", EXAMPLES / "genuine.png", REFERENCES).ok
        removed = set(SNAPSHOT.read_text().splitlines()) - list_public_names(service.url)
    for pattern in DELIBERATE_REMOVALS:
        matches = set(filter(re.compile(pattern).fullmatch, removed))
        assert matches, f"{pattern} matches no removed name"
        removed -= matches
    assert sorted(removed) == []
