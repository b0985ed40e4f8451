"""`hinrec experiment`."""

from importlib import import_module
from pathlib import Path

import click
import msgspec

from hinrec_stream.formats.options import LogOptions
from streams.commands.logs import log_input
from streams.commands.options import config_option
from streams.settings import ServiceSettings


@click.command()
@click.argument("paper", type=click.Choice(["hin-trust", "dmhr"]))
@log_input
@click.option(
    "--plots",
    type=click.Path(file_okay=False, path_type=Path),
    default="experiment-plots",
    show_default=True,
    help="The folder for the plots.",
)
@click.option("--users", type=click.IntRange(20, 5_000), default=1_000, show_default=True, help="Most users to sample.")
@click.option("--thorough", is_flag=True, help="Train for as many iterations and folds as the paper did. Slow.")
@click.option("--json", "as_json", is_flag=True, help="Print the tables as JSON.")
@config_option
def command(
    paper: str,
    paths: tuple[str, ...],
    log_options: LogOptions,
    plots: Path,
    users: int,
    thorough: bool,
    as_json: bool,
    settings: ServiceSettings,
) -> None:
    """Run a paper's own protocol on a log, with tables and plots."""
    from rich.console import Console

    from hinrec_stream.evaluation.experiments.results import plot, show
    from hinrec_stream.evaluation.experiments.sample import Sample
    from hinrec_stream.formats import read_log

    protocol = import_module(f"hinrec_stream.evaluation.experiments.{paper.replace('-', '_')}")
    sample = Sample(read_log(paths, log_options), settings, users)
    plots.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made should fail before the long part
    results = protocol.run(sample, thorough, lambda step: click.echo(f"{step}...", err=True))
    if as_json:
        click.echo(msgspec.json.encode(results))
    else:
        show(results, Console())
    click.echo(f"Drew {len(plot(results, plots))} plots in {plots}", err=True)
