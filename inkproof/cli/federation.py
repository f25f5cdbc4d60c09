"""`inkproof federate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof.api.common import LOOPBACK
from inkproof.cli.command_group import CommandGroup
from inkproof.cli.formatting import build_table
from inkproof.cli.options import Assignments, ConfigFile, Data, Host, Json, Port, WorkspaceDirectory
from inkproof.cli.output import Output, create_client, open_output
from inkproof.cli.training import open_pipeline_output

if TYPE_CHECKING:
    from inkproof.api.federation import FederationResult

app = CommandGroup("Train one matcher across sites that do not share their signatures.")

SiteName = Annotated[str, typer.Argument(metavar="SITE", help="A name of your choice.")]
DEFAULT_PORT = 9092


@app.command("invite")
def invite_site(
    site: SiteName,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The coordinator's address, from that site.")
    ] = f"{LOOPBACK}:{DEFAULT_PORT}",
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Write a site's invitation, which holds its key. Any earlier one stops working."""
    with open_output(as_json) as output:
        create_client(workspace).invite_site(site, out, address=address)
        output.print_message(
            f"Wrote {out}. Send it to {site} in private: whoever has it can join as them."
        )
        output.print_json({"site": site, "address": address, "invitation": str(out)})


@app.command("revoke")
def revoke_site(
    site: SiteName, workspace: WorkspaceDirectory = None, as_json: Json = False
) -> None:
    """Revoke a site's invitation. A running coordinator must be restarted."""
    with open_output(as_json) as output:
        remaining_sites = create_client(workspace).revoke_site(site)
        output.print_message(f"From the coordinator's next start, {site} is rejected.")
        output.print_json({"revoked": site, "sites": remaining_sites})


@app.command("coordinate")
def coordinate_federation(
    host: Host = LOOPBACK,
    port: Port = DEFAULT_PORT,
    sites: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Start when N sites have connected. Default: all invited."
        ),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(
            "--patience", min=1, max=86_400, metavar="SECONDS", help="Each round's timeout."
        ),
    ] = 1800,
    config: ConfigFile = None,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Run the rounds with the invited sites, and register the result as the challenger."""
    client = create_client(workspace)
    with open_pipeline_output(as_json, client.workspace) as output:
        result = client.coordinate_federation(
            host=host,
            port=port,
            sites=sites,
            timeout=timeout,
            config=config,
            settings=settings or (),
        )
        _print_result(result, output)


@app.command("join")
def join_federation(
    invitation: Annotated[Path, typer.Argument(metavar="INVITATION", help="From the coordinator.")],
    data: Data,
    config: ConfigFile = None,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Participate with this site's signatures, and register the result here too."""
    client = create_client(workspace)
    with open_pipeline_output(as_json, client.workspace) as output:
        result = client.join_federation(invitation, data, config=config, settings=settings or ())
        _print_result(result, output)


@app.command("simulate")
def simulate_federation(
    data: Data,
    config: ConfigFile = None,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Run a federation in this process, with each data set as a site."""
    client = create_client(workspace)
    with open_pipeline_output(as_json, client.workspace) as output:
        result = client.simulate_federation(data, config=config, settings=settings or ())
        _print_result(result, output)


def _print_result(result: "FederationResult", output: Output) -> None:
    headings = "Site", "Test trials", "EER, %", "Accepted, %", "Genuine to review, %"
    output.print_message(
        "",
        build_table(headings, result.to_table_rows(), align_left=True),
        "",
        f"Registered version {result.version} as the challenger. `models promote` compares it "
        "with the model in service.",
    )
    output.print_json(result.model_dump())
