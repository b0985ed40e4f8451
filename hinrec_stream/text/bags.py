"""Documents as bags of word ids, the input of the topic and paragraph models."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

MAX_WORDS = 48  # of a document: its first words that the vocabulary knows
MAX_VOCABULARY = 10_000


class Bags(NamedTuple):
    """Document `i` is the word ids `ids[offsets[i]:offsets[i + 1]]`."""

    ids: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, documents: Sequence[Sequence[str]], index: Mapping[str, int]) -> "Bags":
        """Look up the documents' words, dropping the unknown."""
        ids: list[int] = []
        offsets = [0]
        for document in documents:
            ids += [word for word in map(index.get, document) if word is not None][:MAX_WORDS]
            offsets.append(len(ids))
        return cls(np.array(ids, np.int32), np.array(offsets, np.int64))

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def matrix(self, words: int) -> Any:
        """Return the sparse matrix of counts, with a row for each document."""
        from scipy.sparse import csr_array

        counts = csr_array((np.ones(len(self.ids), np.float32), self.ids, self.offsets), (self.size, words), copy=True)
        counts.sum_duplicates()
        return counts


def choose_vocabulary(documents: Sequence[Sequence[str]]) -> list[str]:
    """Return the words that join two documents or more, but not most of them; the commonest come first."""
    spread = Counter(chain.from_iterable(map(dict.fromkeys, documents)))
    return [word for word, count in spread.most_common() if 2 <= count <= 0.6 * len(documents)][:MAX_VOCABULARY]


def sketch(bags: Bags, words: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """Place documents by a randomised SVD of their TF-IDF, strongest direction first.

    Both models start from this. From a random start, neither gets far on short texts within a job's budget.
    """
    from scipy.sparse import diags_array

    weights = bags.matrix(words)
    rarity = np.log((bags.size + 1) / (np.bincount(weights.indices, minlength=words) + 0.5))
    weights.data = (np.sqrt(weights.data) * rarity[weights.indices]).astype(np.float32)
    weights = diags_array(1 / np.sqrt((weights * weights).sum(axis=1))) @ weights
    places = random.standard_normal((bags.size, dimensions + 8), np.float32)
    for _ in range(3):
        places = weights @ (weights.T @ places)
        squares, axes = np.linalg.eigh(places.T.astype(np.float64) @ places)
        lengths = np.sqrt(np.maximum(squares, 1e-9 * squares[-1]))
        places = places @ (axes / lengths).astype(np.float32)
    return (places * np.sqrt(lengths, dtype=np.float32))[:, ::-1][:, :dimensions]
