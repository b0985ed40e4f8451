"""`hinrec tail`"""

import contextlib

import click
from msgspec.structs import replace

from streams.commands.options import config_option
from streams.settings import ServiceSettings


@click.command()
@click.option("--broker", metavar="HOST:PORT", help="The Kafka cluster.")
@click.option("--user", help="Print only this user's lists.")
@click.option("--from-beginning", is_flag=True, help="Print the lists that the topic already holds, too.")
@click.option("--no-follow", is_flag=True, help="Stop at the topic's present end.")
@config_option
def command(
    broker: str | None, user: str | None, from_beginning: bool, no_follow: bool, settings: ServiceSettings
) -> None:
    """Print lists from Kafka as JSON Lines. Tombstones are noted on standard error."""
    from streams.kafka.cluster import Cluster
    from streams.kafka.tailing import follow_lists

    cluster = Cluster(replace(settings.kafka, broker=broker or settings.kafka.broker))
    with contextlib.suppress(KeyboardInterrupt):
        for key, value in follow_lists(cluster, user, from_beginning, not no_follow):
            if value is None:
                click.echo(f"the list of {key.decode(errors='replace')!r} was removed", err=True)
            else:
                click.echo(value)
