"""Matrix factorisation from libraries: River's, which learns online, and implicit's, which is refitted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hinrec_stream.evaluation.baselines.base import Baseline
from hinrec_stream.evaluation.log import Log

MAX_PAIRS = 150_000  # past this, they learn from the users who are asked about and a sample of the others
NEGATIVES = 2
REFIT_GROWTH = 1.01
_REGULARISATION = 10.0


def _sampled_pairs(log: Log, asked: np.ndarray) -> np.ndarray:
    """Mark the pairs to learn from."""
    chosen = np.random.default_rng(0).random(len(log.users)) < MAX_PAIRS / len(log.pairs.user)
    chosen[asked] = True
    return chosen[log.pairs.user]


class _OnlineModel:
    """A `BiasedMF` with a copy of its posts' weights in arrays, which scores them all at once."""

    def __init__(self, rate: float, posts: int) -> None:
        from river import optim, reco

        self.model = reco.BiasedMF(bias_optimizer=optim.SGD(rate), latent_optimizer=optim.SGD(rate), seed=0)
        self._biases, self._latents = np.zeros(posts), np.zeros((posts, self.model.n_factors))

    def learn(self, users: list[int], posts: list[int], labels: list[float]) -> None:
        for example in zip(users, posts, labels, strict=True):
            self.model.learn_one(*example)
        for post in set(posts):
            self._biases[post], self._latents[post] = self.model.i_biases[post], self.model.i_latents[post]

    def scores(self, user: int, known: int) -> np.ndarray:
        taste = self.model.u_latents.get(user, np.zeros(self.model.n_factors))
        return np.nan_to_num(self._biases[:known] + self._latents[:known] @ taste, copy=False)


class RiverBiasedMf(Baseline):
    """Learns each engagement as 1, and two random earlier posts as 0."""

    variants = ({"learning_rate": 0.05}, {"learning_rate": 0.01}, {"learning_rate": 0.2})

    def __init__(self, log: Log, asked: np.ndarray) -> None:
        super().__init__(log, asked)
        self._sampled = _sampled_pairs(log, asked)
        self._random = np.random.default_rng(0)
        self._models = {v["learning_rate"]: _OnlineModel(v["learning_rate"], len(log.posts)) for v in self.variants}

    def learn(self, pairs: slice) -> None:
        rows = pairs.start + np.flatnonzero(self._sampled[pairs])
        known = np.searchsorted(self.log.born, self.log.pairs.ts[rows], "right")
        negatives = (self._random.random((len(rows), NEGATIVES)) * known[:, None]).astype(int)
        posts = np.column_stack([self.log.pairs.post[rows], negatives]).ravel().tolist()
        users = np.repeat(self.log.pairs.user[rows], 1 + NEGATIVES).tolist()
        for variant in self.variants:
            self._models[variant["learning_rate"]].learn(users, posts, ([1.0] + [0.0] * NEGATIVES) * len(rows))

    def scores(self, user: int, known: int) -> Iterator[np.ndarray]:
        for variant in self.variants:
            yield self._models[variant["learning_rate"]].scores(user, known)


class ImplicitAls(Baseline):
    """Alternating least squares with 32 factors, refitted from its last solution whenever the log has grown by 1%."""

    variants = ({"alpha": 10.0}, {"alpha": 2.0}, {"alpha": 50.0})

    def __init__(self, log: Log, asked: np.ndarray) -> None:
        from implicit.cpu.als import AlternatingLeastSquares

        super().__init__(log, asked)
        self._rows = np.flatnonzero(_sampled_pairs(log, asked))
        self._users = np.unique(log.pairs.user[self._rows])
        self._fitted = 0
        with threadpool_limits(1, "blas"):
            self._models: dict[float, Any] = {
                v["alpha"]: AlternatingLeastSquares(
                    32, _REGULARISATION, v["alpha"], iterations=10, num_threads=1, random_state=0
                )
                for v in self.variants
            }

    def learn(self, pairs: slice) -> None:
        from scipy.sparse import csr_matrix

        if pairs.stop < self._fitted * REFIT_GROWTH:
            return
        self._fitted = pairs.stop
        rows = self._rows[self._rows < pairs.stop]
        cells = np.searchsorted(self._users, self.log.pairs.user[rows]), self.log.pairs.post[rows]
        matrix = csr_matrix((np.ones(len(rows), np.float32), cells), (len(self._users), len(self.log.posts)))
        for variant in self.variants:
            model = self._models[variant["alpha"]]
            with threadpool_limits(1, "blas"):
                model.fit(matrix, show_progress=False)
            model.iterations = 2

    def scores(self, user: int, known: int) -> Iterator[np.ndarray]:
        for variant in self.variants:
            model = self._models[variant["alpha"]]
            if self._fitted:
                yield model.item_factors[:known] @ model.user_factors[np.searchsorted(self._users, user)]
            else:
                yield np.zeros(known)
