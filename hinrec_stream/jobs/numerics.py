"""Small numerical tools that the jobs share."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np


def one_thread() -> AbstractContextManager[Any]:
    """Keep the loaded BLAS libraries to one thread, so that sums round the same way on any number of cores."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors, along the last axis, to length 1. Zeros stay zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def cluster(points: np.ndarray, count: int, random: np.random.Generator, rounds: int = 8) -> np.ndarray:
    """Number points of length 1 by their cluster under spherical k-means, with greedy k-means++ seeds.

    Points with fewer than `count` distinct values give fewer clusters.
    """
    sample = points[random.permutation(len(points))[:2000]]
    seeds = [sample[0]]
    distances = np.maximum(1.0 - sample @ sample[0], 0).astype(np.float64)
    while len(seeds) < count and distances.max() > 1e-4:
        tried = sample[random.choice(len(sample), 8, p=distances / distances.sum())]
        outcomes = np.clip(1.0 - tried @ sample.T, 0, distances)
        best = outcomes.sum(axis=1).argmin()
        seeds.append(tried[best])
        distances = outcomes[best]
    labels = (points @ np.array(seeds).T).argmax(axis=1)
    for _ in range(rounds):
        centres = unit(np.eye(len(seeds), dtype=points.dtype)[labels].T @ points)
        labels = (points @ centres.T).argmax(axis=1)
    return labels
