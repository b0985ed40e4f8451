"""`hinrec simulate`."""

import sys
from typing import Any

import click
import msgspec

from hinrec_stream.simulation import SHAPES, simulate_chunks


@click.command()
@click.option("--events", type=click.IntRange(0), required=True, help="How many events to print.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The same seed, the same events.")
@click.option(
    "--shape",
    type=click.Choice(list(SHAPES)),
    default="microblog",
    show_default=True,
    help="Short-lived posts and bursts, or long-lived threads and regulars.",
)
@click.option("--users", type=click.IntRange(1), help="About how many users there are over the whole stream.")
@click.option("--posts", type=click.IntRange(1), help="About how many posts there are over the whole stream.")
@click.option(
    "--turnover", type=click.FloatRange(0), default=0.5, show_default=True, help="How many times members are replaced."
)
@click.option("--engagements-only", is_flag=True, help="Print only engagements, without text.")
def command(**options: Any) -> None:
    """Print a simulated community's events as JSON Lines, in time order."""
    encoder = msgspec.json.Encoder()
    for chunk in simulate_chunks(**options):
        sys.stdout.buffer.write(encoder.encode_lines(chunk))
    sys.stdout.buffer.flush()
