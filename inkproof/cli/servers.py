"""`inkproof serve` and `inkproof app`."""

from pathlib import Path
from typing import Annotated

import typer

from inkproof.api.common import LOOPBACK
from inkproof.cli.options import Host, Json, ModelName, Port, StackName, WorkspaceDirectory
from inkproof.cli.output import open_output


def serve(
    host: Host = LOOPBACK,
    port: Port = 8000,
    max_megabytes: Annotated[
        float, typer.Option(min=0.001, help="The maximum size of a request.")
    ] = 25,
    max_rate: Annotated[
        float, typer.Option(min=0.001, help="Requests a second for each token.")
    ] = 200,
    max_queue: Annotated[
        int, typer.Option(min=1, help="The maximum number of queued and running requests.")
    ] = 64,
    max_megapixels: Annotated[
        float, typer.Option(min=0.001, help="The maximum that is decoded at once.")
    ] = 26,
    refresh: Annotated[
        float, typer.Option(min=0.1, help="Seconds between polls of the alias.")
    ] = 5,
    model: ModelName = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Verify over HTTP. Beyond loopback it needs INKPROOF_VERIFY_TOKEN and INKPROOF_ADMIN_TOKEN."""
    with open_output(as_json) as output:
        from inkproof import Client
        from inkproof.api.serving import ChampionWatcher, create_listener, enable_heap_trimming
        from inkproof.service.access import AccessPolicy
        from inkproof.service.limits import Limits
        from inkproof.service.routes import create_app
        from inkproof.service.server import configure_logging, run_service

        access = AccessPolicy.from_environment(host)
        enable_heap_trimming()
        configure_logging()
        client = Client(workspace, stack)
        watcher = ChampionWatcher(model, client.serving_store)
        _ = client.database  # A database that cannot be opened stops the command.
        limits = Limits(max_megabytes, max_rate, max_queue, max_megapixels)
        service = create_app(client, watcher, access, limits)
        listener = create_listener(host, port)
        watcher.start_polling(refresh)
        url = _format_url(host, listener.getsockname()[1])
        name = watcher.model.name
        output.print_message(f"Serving {name} at {url}, as {url}/openapi.json describes.")
        output.print_json({"url": url, "model": name})
        run_service(service, listener)


def app(
    host: Host = LOOPBACK,
    port: Port = 8501,
    browser: Annotated[bool, typer.Option(help="Open it in a browser.")] = True,
    login: Annotated[
        Path | None,
        typer.Option(
            metavar="TOML", help="Streamlit's auth settings, for a login by OpenID Connect."
        ),
    ] = None,
    user_header: Annotated[
        str | None, typer.Option(metavar="NAME", help="The header in which a proxy names the user.")
    ] = None,
    supervisors: Annotated[
        list[str] | None,
        typer.Option(
            "--supervisor",
            metavar="USER",
            envvar="INKPROOF_SUPERVISORS",
            help="Who may change references and erase. Repeat it for more.",
        ),
    ] = None,
    model: ModelName = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Verify, enrol and review in a web page. Beyond loopback it needs --login or --user-header."""
    with open_output(as_json) as output:
        from inkproof import Client
        from inkproof.api.serving import ChampionWatcher, create_listener
        from inkproof.app.identity import Authenticator
        from inkproof.app.server import Backend, run_app

        authenticator = Authenticator.from_options(host, login, user_header, supervisors or ())
        client = Client(workspace, stack)
        watcher = ChampionWatcher(model, client.serving_store)
        _ = client.database  # A database that cannot be opened stops the command.
        with create_listener(host, port) as listener:
            port = listener.getsockname()[1]
        url = _format_url(host, port)

        def announce() -> None:
            output.print_message(f"The app is at {url}. Ctrl-C stops it.")
            output.print_json({"url": url})
            if browser:
                typer.launch(url)

        run_app(host, port, Backend(client, watcher, authenticator), announce)


def _format_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
