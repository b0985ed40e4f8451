"""Options that several commands share."""

import click

from streams.settings import ServiceSettings, load_settings


def _load(context: click.Context, _: click.Parameter, path: str | None) -> ServiceSettings:
    return load_settings(path or context.find_root().params.get("config"))


config_option = click.option(
    "--config", "settings", metavar="FILE.toml", callback=_load, help="Read settings from this file."
)
