"""The papers' measures. A user has several held-out posts here, where a replay's query has one."""

import numpy as np


def errors(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Return MAE (hin-trust 15, dmhr 14) and RMSE (hin-trust 16).

    >>> errors(np.array([1.0, 0.0]), np.array([0.875, 0.875]))
    {'MAE': 0.5, 'RMSE': 0.625}
    """
    gaps = np.abs(truth - predicted)
    return {"MAE": float(gaps.mean()), "RMSE": float(np.sqrt(np.mean(gaps**2)))}


def list_quality(hits: np.ndarray, held_out: np.ndarray, lengths: tuple[int, ...]) -> dict[str, list[float]]:
    """Return precision, recall, F1 and NDCG (hin-trust 17 to 20) for lists cut to each of `lengths`.

    `hits[user, place]` tells whether that place holds one of the user's `held_out[user]` posts.
    """
    cuts = np.array(lengths)
    discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    found = hits.cumsum(axis=1)[:, cuts - 1]
    ideal = discounts.cumsum()[np.minimum(held_out[:, None], cuts) - 1]
    precision, recall = (found / cuts).mean(axis=0), (found / held_out[:, None]).mean(axis=0)
    return {
        "precision": precision.tolist(),
        "recall": recall.tolist(),
        "F1": (2 * precision * recall / np.maximum(precision + recall, 1e-12)).tolist(),
        "NDCG": ((hits * discounts).cumsum(axis=1)[:, cuts - 1] / ideal).mean(axis=0).tolist(),
    }


def hit_rates(held_out: np.ndarray, others: np.ndarray, lengths: tuple[int, ...]) -> list[float]:
    """Return how often a held-out post's score is among the top N of its row of `others` (dmhr 16).

    A tie counts as the chance of a hit under a random order, so equal scores gain nothing.

    >>> hit_rates(np.array([0.5, 0.2]), np.array([[0.9, 0.1], [0.2, 0.1]]), (1, 2))
    [0.25, 1.0]
    """
    above, tied = (others > held_out[:, None]).sum(axis=1), (others == held_out[:, None]).sum(axis=1)
    return [float(np.clip((length - above) / (tied + 1), 0, 1).mean()) for length in lengths]
