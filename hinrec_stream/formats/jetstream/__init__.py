"""Bluesky's Jetstream, from captured files and from its websocket."""

from hinrec_stream.formats.jetstream.frames import is_frame
from hinrec_stream.formats.jetstream.subjects import Subjects
from hinrec_stream.formats.jetstream.translator import Translator

__all__ = ["Subjects", "Translator", "is_frame"]
