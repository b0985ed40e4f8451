"""The HTTP API and the dashboard, in front of either kind of service."""

from streams.web.access import check_listening
from streams.web.server import serving

__all__ = ["check_listening", "serving"]
