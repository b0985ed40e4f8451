"""The engine's settings, joined by those of the processes around it."""

import os
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from hinrec_stream import configuration
from hinrec_stream.configuration import Section
from hinrec_stream.settings import Settings


class Http(Section, frozen=True):
    host: Annotated[
        str, Meta(description="The address to listen on. Beyond loopback, all three tokens are needed.")
    ] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535, description="The port to listen on; 0 takes a free one.")] = 8080
    read_token: Annotated[str, Meta(description="The token for reading lists.", extra={"secret": True})] = ""
    send_token: Annotated[str, Meta(description="The token for sending events.", extra={"secret": True})] = ""
    dashboard_token: Annotated[str, Meta(description="The dashboard's password.", extra={"secret": True})] = ""


class Log(Section, frozen=True):
    level: Annotated[Literal["debug", "info", "warning", "error"], Meta(description="The least level logged.")] = "info"
    format: Annotated[
        Literal["auto", "json", "text"], Meta(description="`auto` is text on a terminal, and JSON Lines elsewhere.")
    ] = "auto"


class ServiceSettings(Settings, frozen=True):
    """Every setting that `--config` and the `HINREC_*` variables can give."""

    http: Http = Http()
    log: Log = Log()


def load_settings(path: str | Path | None = None) -> ServiceSettings:
    """Read the settings file, if any, and then the environment."""
    return configuration.build(ServiceSettings, configuration.read_file(path) if path else {}, os.environ)
