"""Baselines that count: popularity, recency, decayed popularity, and that weighted by a user's neighbours."""

from collections.abc import Iterator

import numpy as np

from hinrec_stream.evaluation.baselines.base import Baseline
from hinrec_stream.evaluation.log import Groups, Log

# In seconds. The first is used where a log is too short to tune on.
HALF_LIVES = (21_600, 60, 300, 1200, 5400, 86_400, 345_600, 1_382_400, 7_776_000, 31_536_000)
NEIGHBOURS = 200
_LATEST_POSTS, _LATEST_USERS = 100, 1000  # of a user, and of a post, that the search for neighbours reads
_NEVER = -1e18  # the log of a count of none


class Newest(Baseline):
    """The posts that were first heard of last."""

    def learn(self, pairs: slice) -> None:
        """Posts are numbered by age already."""

    def scores(self, user: int, known: int) -> Iterator[np.ndarray]:
        yield np.arange(known, dtype=float)


class Popular(Baseline):
    """The posts with the most users of all time."""

    def __init__(self, log: Log, asked: np.ndarray) -> None:
        super().__init__(log, asked)
        self._counts = np.zeros(len(log.posts))

    def learn(self, pairs: slice) -> None:
        np.add.at(self._counts, self.log.pairs.post[pairs], 1.0)

    def scores(self, user: int, known: int) -> Iterator[np.ndarray]:
        yield self._counts[:known].copy()


class Trending(Baseline):
    """Users counted with exponential decay. A score is log2 of the sum of 2 ** (time / half-life)."""

    variants = tuple({"half_life": half_life} for half_life in HALF_LIVES)

    def __init__(self, log: Log, asked: np.ndarray) -> None:
        super().__init__(log, asked)
        self.heat: dict[float, np.ndarray] = {half_life: np.full(len(log.posts), _NEVER) for half_life in HALF_LIVES}

    def learn(self, pairs: slice) -> None:
        posts, elapsed = self.log.pairs.post[pairs], self.log.pairs.ts[pairs] - self.log.ts[0]
        for half_life in {variant["half_life"] for variant in self.variants}:
            np.logaddexp2.at(self.heat[half_life], posts, elapsed / half_life)

    def scores(self, user: int, known: int) -> Iterator[np.ndarray]:
        for variant in self.variants:
            yield self.heat[variant["half_life"]][:known].copy()


class _Adjacency:
    """The posts of each user, or the users of each post, among the pairs learned so far."""

    def __init__(self, keys: np.ndarray, values: np.ndarray, size: int) -> None:
        groups = Groups(keys, size)
        self._keys, self._starts, self._values = keys, groups.starts, values[groups.rows]
        self.counts = np.zeros(size, np.int64)

    def learn(self, pairs: slice) -> None:
        np.add.at(self.counts, self._keys[pairs], 1)

    def latest(self, keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the latest values of these keys end to end, and how many each key gave."""
        lengths = np.minimum(self.counts[keys], limit)
        shifts = self._starts[keys] + self.counts[keys] - np.cumsum(lengths)
        return self._values[np.repeat(shifts, lengths) + np.arange(lengths.sum())], lengths


class NeighboursTrending(Trending):
    """(floor + affinity) × trending ** power.

    The nearest users are those who share the most posts, rare ones counting more. A post's affinity is the share of
    its users who are among them, weighted by nearness and scaled so that the best post has 1.
    """

    variants = tuple(
        {"half_life": half_life, "power": power, "floor": floor}
        for half_life in HALF_LIVES
        for power in (0.5, 1.0)
        for floor in (0.05, 0.002, 0.5)
    )

    def __init__(self, log: Log, asked: np.ndarray) -> None:
        super().__init__(log, asked)
        self._posts_of = _Adjacency(log.pairs.user, log.pairs.post, len(log.users))
        self._users_of = _Adjacency(log.pairs.post, log.pairs.user, len(log.posts))

    def learn(self, pairs: slice) -> None:
        super().learn(pairs)
        self._posts_of.learn(pairs)
        self._users_of.learn(pairs)

    def _votes(self, user: int, known: int) -> np.ndarray:
        history, _ = self._posts_of.latest(np.array([user]), _LATEST_POSTS)
        met, lengths = self._users_of.latest(history, _LATEST_USERS)
        others, places = np.unique(met, return_inverse=True)
        similarity = np.bincount(places, np.repeat(self._users_of.counts[history] ** -0.5, lengths)) * (others != user)
        nearest = np.argsort(-similarity, kind="stable")[:NEIGHBOURS]
        posts, lengths = self._posts_of.latest(others[nearest], _LATEST_POSTS)
        sums = np.bincount(posts, np.repeat(similarity[nearest], lengths), known)
        votes = sums / np.maximum(self._users_of.counts[:known], 1)
        votes[history] = 0
        return votes / (votes.max(initial=0) or 1)

    def scores(self, user: int, known: int) -> Iterator[np.ndarray]:
        votes = self._votes(user, known)
        lifts = {floor: np.log2(votes + floor) for floor in {variant["floor"] for variant in self.variants}}
        for variant in self.variants:
            yield lifts[variant["floor"]] + variant["power"] * self.heat[variant["half_life"]][:known]
