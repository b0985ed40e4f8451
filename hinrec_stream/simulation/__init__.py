"""A simulated community, for the demo, tests and benchmarks.

>>> events = list(simulate(1000, seed=3))
>>> len(events), events == list(simulate(1000, seed=3))
(1000, True)
"""

from hinrec_stream.simulation.community import SHAPES, group_of
from hinrec_stream.simulation.stream import simulate, simulate_chunks
from hinrec_stream.simulation.texts import CATEGORIES

__all__ = ["CATEGORIES", "SHAPES", "group_of", "simulate", "simulate_chunks"]
