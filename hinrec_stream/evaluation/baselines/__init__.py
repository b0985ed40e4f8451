"""Simple and well-known recommenders to compare with, each tuned on an earlier part of the log."""

from importlib.util import find_spec

from hinrec_stream.evaluation.baselines.base import Baseline, tune_and_answer
from hinrec_stream.evaluation.baselines.counting import NeighboursTrending, Newest, Popular, Trending
from hinrec_stream.evaluation.baselines.factorising import ImplicitAls, RiverBiasedMf

BASELINES: dict[str, type[Baseline]] = {
    "popular": Popular,
    "newest": Newest,
    "tuned-trending": Trending,
    "knn-trending": NeighboursTrending,
    "river-biased-mf": RiverBiasedMf,
    "implicit-als": ImplicitAls,
}


def installed() -> list[str]:
    """Name the baselines that can run here: ALS needs the `compare` extra."""
    return [name for name, baseline in BASELINES.items() if baseline is not ImplicitAls or find_spec("implicit")]


__all__ = ["BASELINES", "installed", "tune_and_answer"]
