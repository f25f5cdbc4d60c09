"""Training one matcher across sites that keep their signatures."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from inkproof.api.inputs import PathLike, to_source_uris
from inkproof.api.output_files import write_output_file
from pipelines.settings import read_settings
from pipelines.stacks.lookup import open_stack
from sigmodels.errors import BadInputError
from sigmodels.evaluation.metrics.error_rates import HEADLINE_REFERENCES
from sigmodels.federated.credentials import Invitation, Roster
from sigmodels.host import LOOPBACK
from sigmodels.inference.measurements import MeasuredRates
from sigmodels.types import FrozenModel

if TYPE_CHECKING:
    from pipelines.stacks.base import FinishedRun

DEFAULT_PORT = 9092


class SiteResult(FrozenModel):
    """One site's part in a federation."""

    rounds: int | None
    """The number of rounds in which its update was accepted. Only the coordinator knows it."""
    measured: tuple[MeasuredRates, ...]
    """The error rates on its test writers."""


class FederationResult(FrozenModel):
    """The model that a federation trained."""

    version: int
    """The version under which it is registered as the challenger."""
    rounds: int
    """The number of FedAvg rounds."""
    sites: dict[str, SiteResult]
    """The results by site. A site knows only its own."""
    measured: tuple[MeasuredRates, ...]
    """The error rates pooled over `sites`."""

    def to_table_rows(self) -> list[tuple[str, str, str, str, str]]:
        """Return the name, trials, EER, false accept rate and review rate of each tested site."""
        groups = [(name, site.measured) for name, site in self.sites.items() if site.measured]
        if len(groups) > 1:
            groups.append(("All sites", self.measured))
        rows = []
        for name, measured in groups:
            for rates in [m for m in measured if m.references <= HEADLINE_REFERENCES][-1:]:
                trials = (
                    f"{rates.writers} writers, {rates.references} references, {rates.forgeries}"
                )
                rows.append(
                    (name, trials, f"{rates.eer}", f"{rates.false_accept}", f"{rates.review}")
                )
        return rows


def invite_site(
    client: Client, site: str, out: PathLike, *, address: str = f"{LOOPBACK}:{DEFAULT_PORT}"
) -> None:
    """Write a site's invitation, which holds its private key and replaces any earlier one.

    Args:
        site: The site's name.
        out: A file that does not exist yet.
        address: The `HOST:PORT` at which the site reaches the coordinator.
    """
    if Path(out).exists():
        raise BadInputError(f"{out} exists already. Choose another name for the invitation.")
    client.workspace.create()
    with Roster(client.workspace.federation).create_invitation(site, address) as invitation:
        write_output_file(Path(out), invitation.model_dump_json(indent=1).encode(), inputs=())


def revoke_site(client: Client, site: str) -> list[str]:
    """Revoke a site's invitation from the coordinator's next start, and list the other sites."""
    roster = Roster(client.workspace.federation)
    roster.revoke_invitation(site)
    return sorted(roster.list_members())


def coordinate_federation(
    client: Client,
    *,
    host: str = LOOPBACK,
    port: int = DEFAULT_PORT,
    sites: int | None = None,
    timeout: float = 1800,
    config: PathLike | None = None,
    settings: Sequence[str] = (),
) -> FederationResult:
    """Run the rounds with the invited sites, and register the result as the challenger.

    Args:
        host: The interface to listen on.
        port: The port to listen on.
        sites: The number of sites to wait for. The default is all that are invited.
        timeout: The seconds for which a round waits for a site.
        config: A YAML file of settings.
        settings: `KEY=VALUE` overrides.
    """
    invited_count = len(Roster(client.workspace.federation).list_members())
    if invited_count < (sites or 1):
        raise BadInputError(
            f"Sites invited in {client.workspace.root}: {invited_count}. "
            "`inkproof federate invite` adds one."
        )
    network = {"host": host, "port": port, "min_sites": sites or invited_count}
    network["timeout_seconds"] = timeout
    return run_in_child_process(partial(_run_coordination, client, network, config, settings))


def join_federation(
    client: Client,
    invitation: PathLike,
    data: PathLike | Iterable[PathLike],
    *,
    config: PathLike | None = None,
    settings: Sequence[str] = (),
) -> FederationResult:
    """Participate as a site, and register the result as the local challenger.

    Args:
        invitation: The file that the coordinator wrote for this site.
        data: The site's signatures.
        config: A YAML file of settings.
        settings: `KEY=VALUE` overrides.
    """
    Invitation.from_path(Path(invitation))  # Fail before the data is read.
    arguments = client, Path(invitation).absolute(), to_source_uris(data), config, settings
    return run_in_child_process(partial(_run_participation, *arguments))


def simulate_federation(
    client: Client,
    data: PathLike | Iterable[PathLike],
    *,
    config: PathLike | None = None,
    settings: Sequence[str] = (),
) -> FederationResult:
    """Run a federation in one process, and register the result as the challenger.

    Args:
        data: The data sets, each of which is a site.
        config: A YAML file of settings.
        settings: `KEY=VALUE` overrides.
    """
    sources = to_source_uris(data)
    return run_in_child_process(partial(_run_simulation, client, sources, config, settings))


# The pipelines import ZenML, which reads the environment that `open_stack` sets.


def _run_coordination(
    client: Client, network: dict[str, object], config: PathLike | None, settings: Sequence[str]
) -> FederationResult:
    with open_stack(None, client.workspace) as stack:
        from pipelines.federation import CoordinatorSettings, Plan, coordination

        plan = read_settings(Plan, Path(config) if config else None, settings)
        options = CoordinatorSettings(roster_directory=client.workspace.federation, **network)
        return _load_result(stack.run_pipeline(coordination, plan=plan, settings=options))


def _run_participation(
    client: Client,
    invitation: Path,
    sources: list[str],
    config: PathLike | None,
    settings: Sequence[str],
) -> FederationResult:
    with open_stack(None, client.workspace) as stack:
        from pipelines.federation import SiteConfig, participation

        run = stack.run_pipeline(
            participation,
            sources=sources,
            invitation_path=str(invitation),
            log_path=str(client.workspace.logs / "supernode.log"),
            config=read_settings(SiteConfig, Path(config) if config else None, settings),
        )
        return _load_result(run)


def _run_simulation(
    client: Client, sources: list[str], config: PathLike | None, settings: Sequence[str]
) -> FederationResult:
    with open_stack(None, client.workspace) as stack:
        from pipelines.federation import SimulationConfig, simulation

        options = read_settings(SimulationConfig, Path(config) if config else None, settings)
        return _load_result(stack.run_pipeline(simulation, sources=sources, config=options))


def _load_result(run: "FinishedRun") -> FederationResult:
    federation = run.load_output("federate", "federation")
    measured = {name: report.measured for name, report in federation.reports.items()}
    rounds = federation.rounds_by_site
    return FederationResult(
        version=run.load_output("register", "version"),
        rounds=federation.order.round,
        sites={
            name: SiteResult(rounds=rounds.get(name), measured=measured.get(name, ()))
            for name in sorted({*measured, *rounds})
        },
        measured=federation.measured,
    )
