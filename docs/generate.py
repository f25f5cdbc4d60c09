"""Generate the reference pages from the code. A test fails if they are out of date."""

import ast
import inspect
import json
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args, get_origin

import click
import typer
from pydantic import BaseModel

import inkproof
from pipelines import environment

NOTICE = "<!-- `make docs` generates this page from the code. -->"
EXIT_STATUSES = {
    "0": "The command succeeded. For `verify`, the signature is genuine.",
    "1": "The signature is forged, or a check or limit failed.",
    "2": "A file, an option or a setting cannot be used.",
    "3": "The signature needs a person's review.",
    "4": "Something else failed.",
    "130": "The command was interrupted.",
}


def format_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = headings, ["---"] * len(headings), *rows
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def format_code_list(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def read_field_docstrings(model_class: type[BaseModel]) -> dict[str, str]:
    """Return the docstring under each field of `model_class` and of its bases."""
    docstrings = {}
    for base in reversed(model_class.__mro__[: model_class.__mro__.index(BaseModel)]):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        for field, next_statement in pairwise(definition.body):  # type: ignore[attr-defined]
            if isinstance(field, ast.AnnAssign) and isinstance(next_statement, ast.Expr):
                docstrings[ast.unparse(field.target)] = ast.literal_eval(next_statement.value)
    return docstrings


def render_commands_page() -> Iterator[str]:
    from inkproof.cli import app

    yield "# Commands"
    yield (
        "With `--json`, a command prints one JSON object on standard output and everything else on "
        "standard error. [The Python API](python.md#results) describes the keys. After status "
        "2, 4 or 130, the object has the key `error` and no verdict. An option that takes one "
        "value is rejected if you give it twice."
    )
    yield format_table(["Status", "Meaning"], EXIT_STATUSES.items())
    yield from render_command(typer.main.get_command(app), "inkproof")


def render_command(command: click.Command, path: str) -> Iterator[str]:
    if isinstance(command, click.Group):
        for name, subcommand in command.commands.items():
            yield from render_command(subcommand, f"{path} {name}")
        return
    usage = [
        f"{parameter.metavar}" if parameter.required else f"[{parameter.metavar}]"
        for parameter in command.params
        if isinstance(parameter, click.Argument)
    ]
    yield f"## {path}"
    yield f"`{' '.join([path, *usage])} [OPTIONS]`"
    yield inspect.cleandoc(command.help or "")
    rows = map(describe_parameter, command.params)
    yield format_table(["Argument or option", "Default", "Meaning"], rows)


def describe_parameter(parameter: Any) -> tuple[str, str, str]:
    """Return the name, default and help of a command's argument or option."""
    name = parameter.metavar
    if isinstance(parameter, click.Option):
        name = " / ".join([*parameter.opts, *parameter.secondary_opts])
        if not parameter.is_flag:
            name += f" {parameter.metavar or parameter.type.name.split()[0].upper()}"
    assert parameter.help, f"{name} has no help"
    is_unset = parameter.default in (None, "") or parameter.default is False
    default = "" if is_unset else f"`{parameter.default}`"
    return f"`{name}`", "required" if parameter.required else default, parameter.help


def describe_settings(settings: BaseModel, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield the key, default and meaning of each setting, including nested ones."""
    docstrings = read_field_docstrings(type(settings))
    for name, value in settings:
        if isinstance(value, BaseModel):
            yield from describe_settings(value, f"{prefix}{name}.")
            continue
        meaning = docstrings[name]
        annotation = type(settings).model_fields[name].annotation
        if get_origin(annotation) is Literal and len(choices := get_args(annotation)) > 1:
            meaning += f" One of: {format_code_list(choices)}."
        default = json.dumps(value).replace('"', "")
        yield f"`{prefix}{name}`", f"`{default}`", meaning


def render_settings_page() -> Iterator[str]:
    from pipelines.config import PRESETS, TrainingConfig
    from pipelines.federation import SimulationConfig
    from pipelines.paper_settings import DiffusionPaper, FederatedPaper, SiamesePaper
    from pipelines.stacks.definition import StackDefinition
    from sigmodels.verifiers.registry import VERIFIERS

    headings = "Setting", "Default", "Meaning"
    yield "# Settings"
    yield (
        "Give a setting as `--set diffusion.steps=500`, or as nested YAML in a `--config` file. "
        "`--set` overrides the file, the file overrides the preset, and the preset overrides the "
        "defaults below."
    )
    yield "## Training"
    yield "These are the settings of `train`, `check`, `demo` and `schedule create`."
    defaults = TrainingConfig()
    training_rows = list(describe_settings(defaults))
    for group, meaning in read_field_docstrings(TrainingConfig).items():
        yield f"### {group}"
        if isinstance(getattr(defaults, group), BaseModel):
            yield " ".join(meaning.split())
        if group != "verifier":
            rows = [row for row in training_rows if re.match(rf"`{group}\b", row[0])]
            yield format_table(headings, rows)
            continue
        for kind, verifier in VERIFIERS.items():
            yield f"With `verifier.kind={kind}`:"
            yield format_table(headings, describe_settings(verifier.Config(), "verifier."))
    yield "## Presets"
    for file in sorted(PRESETS.iterdir(), key=lambda file: file.name):
        yield f"### {file.name.removesuffix('.yaml')}"
        yield f"```yaml\n{file.read_text('utf-8')}```"
    settings_by_title = {
        "`federate`": SimulationConfig(),
        "`reproduce diffusion`": DiffusionPaper(),
        "`reproduce siamese`": SiamesePaper(),
        "`reproduce federated`": FederatedPaper(),
        "A stack's file": StackDefinition(),
    }
    for title, settings in settings_by_title.items():
        rows = list(describe_settings(settings))
        shared_groups = [row[0].strip("`").split(".")[0] for row in rows if row in training_rows]
        yield f"## {title}"
        if shared_groups:
            groups = format_code_list(dict.fromkeys(shared_groups))
            yield f"Under {groups}, it has the settings of training, except for any below."
        yield format_table(headings, (row for row in rows if row not in training_rows))


def render_http_page(workspace_directory: Path) -> Iterator[str]:
    from inkproof.service.access import AccessPolicy
    from inkproof.service.errors import ERROR_CODES
    from inkproof.service.limits import Limits
    from inkproof.service.routes import create_app

    client = inkproof.Client(workspace_directory)
    app = create_app(client, None, AccessPolicy({}), Limits(1, 1, 1, 1))  # type: ignore[arg-type]
    specification = app.openapi()

    def get_schema(message: dict[str, Any]) -> dict[str, Any]:
        media_type: dict[str, Any] = next(iter(message.get("content", {}).values()), {})
        name = media_type.get("schema", {}).get("$ref", "").split("/")[-1]
        return specification["components"]["schemas"].get(name, {})

    yield "# HTTP API"
    yield (
        "`inkproof serve` serves these routes, and describes them at `/openapi.json`. Send fields "
        "as a multipart form. [Serving a model](../serving.md) explains the tokens and limits."
    )
    for path, methods in specification["paths"].items():
        for method, route in methods.items():
            body = get_schema(route.get("requestBody", {}))
            fields = route.get("parameters", []) + [
                field | {"name": name, "required": name in body["required"]}
                for name, field in body.get("properties", {}).items()
            ]
            yield f"## {method.upper()} {path}"
            yield route["description"]
            if fields:
                rows = (
                    (
                        f"`{field['name']}`",
                        "yes" if field["required"] else "no",
                        field["description"],
                    )
                    for field in fields
                )
                yield format_table(["Field", "Required", "Meaning"], rows)
            responses = route["responses"]
            status, *other_statuses = sorted(
                (status for status in responses if status < "300"), reverse=True
            )
            keys = format_code_list(get_schema(responses[status]).get("properties", ()))
            yield f"Success is status {status}" + (f", with the keys {keys}." if keys else ".")
            for status in other_statuses:
                yield f"Status {status}: {responses[status]['description']}"
    yield "## Errors"
    yield 'An error is `{"error": MESSAGE, "reason_codes": [CODE]}`, and never holds a verdict.'
    errors = ((str(status), f"`{code}`", text) for code, (status, text) in ERROR_CODES.items())
    yield format_table(["Status", "Code", "Cause"], errors)


def render_python_page() -> Iterator[str]:
    public_objects = {name: getattr(inkproof, name) for name in inkproof.__all__}
    yield "# Python API"
    yield (
        "Every name here is an attribute of `inkproof`. [Using Inkproof from Python](../python.md) "
        "has examples, and says what an `ImageLike` or a `ModelName` can be."
    )
    yield "## Client"
    yield from render_function(inkproof.Client.__init__, "Client", inkproof.Client.__doc__)
    yield "## Functions"
    yield (
        "Each is a method of `Client`. It is also a function of the module, and then takes the "
        "keywords `workspace` and `stack` too."
    )
    for name, function in public_objects.items():
        if inspect.isfunction(function):
            yield f"### {name}"
            yield from render_function(function, name, function.__doc__)
    yield "## Results"
    yield 'Results are immutable. `result.model_dump(mode="json")` gives what `--json` prints.'
    other_classes = []
    for name, value in public_objects.items():
        if not inspect.isclass(value) or value is inkproof.Client:
            continue
        if not issubclass(value, BaseModel):
            other_classes.append((f"`{name}`", value.__doc__ or ""))
            continue
        docstrings = read_field_docstrings(value)
        rows = [
            (f"`{key}`", "Its interval." if "interval" in key else docstrings[key])
            for key, field in value.model_fields.items()
            if key in docstrings or not field.exclude
        ]
        yield f"### {name}"
        yield inspect.cleandoc(value.__doc__ or "")
        yield format_table(["Field", "Meaning"], rows)
    yield "## Exceptions and other classes"
    yield format_table(["Class", "Meaning"], other_classes)


def render_function(
    function: Callable[..., Any], name: str, docstring: str | None
) -> Iterator[str]:
    """Yield a method's signature without the client, and its Google-style docstring as Markdown."""
    source = textwrap.dedent(inspect.getsource(function))
    header = re.search(r"def \w+\((\s*)(?:self|client: Client)(?:,\s*)?(.*?):\n", source, re.DOTALL)
    assert header, f"{name} does not take the client"
    yield f"```python\n{name}({header[1]}{header[2]}\n```"
    for paragraph in inspect.cleandoc(docstring or "").split("\n\n"):
        title, _, body = paragraph.partition(":\n")
        if title in {"Args", "Raises"}:
            _, *cells = re.split(r"^(\w+): ", textwrap.dedent(body), flags=re.MULTILINE)
            rows = zip((f"`{key}`" for key in cells[::2]), cells[1::2], strict=True)
            yield format_table(["Argument" if title == "Args" else "Exception", "Meaning"], rows)
        else:
            yield f"Returns: {' '.join(body.split())}" if title == "Returns" else paragraph


def write_pages(output_directory: Path) -> None:
    with TemporaryDirectory() as temporary_directory:
        environment.isolate_environment()
        os.environ["ZENML_CONFIG_PATH"] = temporary_directory
        pages = {
            "commands": render_commands_page(),
            "settings": render_settings_page(),
            "http": render_http_page(Path(temporary_directory, "workspace")),
            "python": render_python_page(),
        }
        output_directory.mkdir(exist_ok=True)
        for name, parts in pages.items():
            text = "\n\n".join([NOTICE, *parts]) + "\n"
            (output_directory / f"{name}.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_pages(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("reference"))
