"""The `lsa serve` command."""

from __future__ import annotations

import os
import secrets
import socket
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import click
import msgspec

from lsa_pipeline.cli.extractor_options import add_extractor_options
from lsa_pipeline.cli.output import json_option, print_note
from lsa_pipeline.errors import ConfigError
from lsa_pipeline.web.app import create_app
from lsa_pipeline.web.guard import Access, bearer

if TYPE_CHECKING:
    from lsa_pipeline.web.pages.application import Application


@click.command()
@click.argument("store")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 for any.")
@click.option("--api-only", is_flag=True, help="Serve no pages.")
@click.option("--person-kind", metavar="KIND", help="The people's kind, if it is not called person.")
@click.option("--task-kind", metavar="KIND", help="The tasks' kind, if records hold several kinds.")
@click.option("--state", metavar="FOLDER", help="For learners' responses; by default in ~/.local/state.")
@click.option("--https", is_flag=True, help="A TLS proxy stands in front, so send cookies only through it.")
@click.option("--rate", help="Requests from one address, such as 600/minute.  [default: 2000/second]")
@click.option("--max-body", type=click.IntRange(1), help="Bytes in a request.  [default: 4000000]")
@click.option("--poll", type=click.FloatRange(0.01), help="Seconds between version checks.  [default: 1]")
@json_option
@partial(add_extractor_options, required=False)
def serve(store: str, host: str, port: int, api_only: bool, as_json: bool, **options: Any) -> None:
    """Serve the web application and the HTTP API.

    People sign in with the password in LSA_PASSWORD, and programs send the token in LSA_TOKEN.
    For whichever is not set, a secret is made and printed once. The Skills page needs --taxonomy.
    """

    import uvicorn

    # One secret may be both. A chosen password is never a token, since tokens can be tried far faster.
    secret = secrets.token_hex(16)
    token, password = (os.environ.get(name) or secret for name in ("LSA_TOKEN", "LSA_PASSWORD"))
    limits = {name: value for name in ("rate", "max_body", "poll") if (value := options.pop(name))}
    application = None if api_only else _create_application(password, **options)
    app = create_app(store, Access([bearer(token)]), application=application, **limits)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error.strerror}") from error
    # Accepted connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    version = app.state.spaces.current.version
    credentials = {"password": application and password, "token": token}
    generated_secrets = {name: secret if value == secret else None for name, value in credentials.items()}
    if as_json:
        click.echo(msgspec.json.encode({"url": url, "version": version, **generated_secrets}))
    else:
        click.echo(f"Serving version {version} at {url}")
        if names := " and ".join(name for name, value in generated_secrets.items() if value):
            click.echo(f"{names.capitalize()}: {secret}")
    # Matplotlib reports each letter that its font lacks, and so would spell a learner's name in the log.
    warnings.filterwarnings("ignore", "Glyph ")
    settings = uvicorn.Config(
        app,
        access_log=False,  # it would hold query texts and people's ids
        log_level="warning",
        server_header=False,
        ws="none",
        h11_max_incomplete_event_size=2**17,  # a shared link holds its whole question
    )
    uvicorn.Server(settings).run([listener])


def _create_application(password: str, **options: Any) -> Application | None:
    try:
        from lsa_pipeline.web.pages.application import Application
    except ModuleNotFoundError as error:  # as after the light install
        print_note(f"Serving the API alone. The pages need the whole install, and {error.name} is missing.")
        return None
    return Application(password, **options)
