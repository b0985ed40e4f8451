"""The probability that a text is positive."""

import math
from collections.abc import Sequence

import numpy as np

from hinrec_stream.text.emotion import lexicon, lstm, ngrams
from hinrec_stream.text.emotion.vocabulary import Vocabulary, familiarity
from hinrec_stream.text.tokens import tokens

Model = dict[str, np.ndarray]
_CHUNK = 2_048  # texts whose tokens are held at once


class EmotionModel:
    """The lexicon's verdict, corrected by a trained model if there is one.

    >>> pleased, angry = EmotionModel().positive(["What a lovely day", "垃圾，太恶心了"])
    >>> bool(pleased > 0.8 and angry < 0.2)
    True
    """

    def __init__(self, model: Model | None = None) -> None:
        self._model = model or {}
        if self._model:
            self._vocabulary = Vocabulary(self._model["words"].tobytes().decode().split(), self._model["idf"])

    def positive(self, texts: Sequence[str], ratings: np.ndarray | None = None) -> np.ndarray:
        """Each text's probability of being positive, whatever else is in the batch.

        With `ratings` (0..1, NaN for none), a model that was trained with ratings fuses them in (dmhr 11).
        """
        fused = centre(ratings, len(texts))
        odds: list[float] = []
        for start in range(0, len(texts), _CHUNK):
            odds += self._log_odds(list(map(tokens, texts[start : start + _CHUNK])), fused[start : start + _CHUNK])
        return np.array([0.5 + 0.5 * math.tanh(value / 2) for value in odds], np.float32)

    def _log_odds(self, texts: list[list[str]], ratings: np.ndarray) -> list[float]:
        prior = list(map(lexicon.log_odds, texts))
        if not self._model:
            return prior
        model, sequences = self._model, self._vocabulary.encode(texts)
        correction = lstm.run(*sequences, ratings, model["vectors"], model["gates"], model["head"])
        correction += ngrams.score(texts, model["ngrams"]) + model["lexicon"] * prior
        correction *= familiarity(sequences)
        return (prior + correction.clip(-model["limit"], model["limit"])).tolist()


def centre(ratings: np.ndarray | None, count: int) -> np.ndarray:
    """Ratings as the network takes them: from -2 to 2, and 0 where there is none."""
    if ratings is None:
        return np.zeros(count, np.float32)
    if len(ratings) != count:
        raise ValueError(f"{len(ratings)} ratings for {count} texts")
    return np.nan_to_num(4 * np.asarray(ratings, np.float32) - 2)
