"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="Directories, archives, spreadsheets, s3:// prefixes, or the word cedar or enrolled.",
    ),
]
WorkspaceDirectory = Annotated[
    Path | None,
    typer.Option(
        "--workspace",
        metavar="DIR",
        help="Where all state is stored. Default: INKPROOF_HOME, else your user data directory.",
    ),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON object, and all else on standard error.")
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeat it for more."),
]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="NAME",
        help="An alias, a version, a bundle's directory or starter. Default: the champion, or the "
        "starter if there is none.",
    ),
]
Page = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Search only this page, from 1.")
]
BoxText = Annotated[
    str | None,
    typer.Option("--box", metavar="L,T,R,B", help="Search only here, in fractions of the page."),
]
StackName = Annotated[
    str | None,
    typer.Option("--stack", metavar="NAME", help="A registered cluster. Default: this machine."),
]
Preset = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="cpu, gpu or paper. Default: gpu on a stack with GPUs."),
]
JudgeOn = Annotated[
    list[str] | None,
    typer.Option(metavar="DATA", help="Decide the promotion on this, not on the test writers."),
]
Confirm = Annotated[
    bool,
    typer.Option("--confirm", help="Accept every enrolment warning, such as an outlier reference."),
]
SignerFilter = Annotated[str | None, typer.Option(metavar="ID", help="Only this signer's.")]
DecisionId = Annotated[str, typer.Argument(metavar="DECISION", help="The id that `verify` gave.")]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="The maximum number of rows.")]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port. With 0, any that is free.")]
