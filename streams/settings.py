"""The engine's settings, joined by those of the processes around it."""

import os
from pathlib import Path

from hinrec_stream import configuration
from hinrec_stream.settings import Settings


class ServiceSettings(Settings, frozen=True):
    """Every setting that `--config` and the `HINREC_*` variables can give."""


def load_settings(path: str | Path | None = None) -> ServiceSettings:
    """Read the settings file, if any, and then the environment."""
    return configuration.build(ServiceSettings, configuration.read_file(path) if path else {}, os.environ)
