"""dmhr equations 3 to 11, each against a plain version."""

import math

import numpy as np
import pytest
import torch

from hinrec_stream.text.emotion import lstm, network, prefilter
from hinrec_stream.text.emotion.vocabulary import Sequences, Vocabulary, word_vectors

HIDDEN, DIMENSIONS, WORDS = 5, 3, 9


def random_texts(random):
    starts = np.cumsum([0, *random.integers(1, 12, 6)])
    valences = random.normal(size=starts[-1]).astype(np.float32)
    return Sequences(random.integers(0, WORDS, starts[-1]), valences, starts)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def plain_lstm(inputs, rating, gates, head):
    w_i, w_f, w_c, w_o = np.split(gates[:-1].T, 4)
    b_i, b_f, b_c, b_o = np.split(gates[-1], 4)
    h, c, outputs = np.zeros(HIDDEN), np.zeros(HIDDEN), []
    for x in inputs:
        hx = np.concatenate([h, x])
        f = sigmoid(w_f @ hx + b_f)  # 4
        i = sigmoid(w_i @ hx + b_i)  # 5
        candidate = np.tanh(w_c @ hx + b_c)  # 6
        c = f * c + i * candidate  # 7
        o = sigmoid(w_o @ hx + b_o)  # 8
        h = o * np.tanh(c)  # 9
        outputs.append(h)
    return head @ [*np.max(outputs, axis=0), rating, 1]  # 11


def test_skip_gram_vectors_of_words_with_the_same_contexts_are_nearest():
    random = np.random.default_rng(0)
    groups = [[f"{letter}{number}" for number in range(40)] for letter in "abc"]
    texts = [random.choice(groups[number % 3], 8).tolist() for number in range(600)]
    words = [word for group in groups for word in group]
    vectors = word_vectors(texts, words, 16, 100_000, seed=0)[1:]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T - 2 * np.eye(len(words))).argmax(axis=1)
    assert [words[place][0] for place in nearest] == [word[0] for word in words]


def test_keywords_are_the_top_tf_idf_tokens_in_order_with_negations():
    corpus = [["the", "not", "film", "plot"], ["the", "not", "film", "plot"], ["the", "not", "film"], ["the", "not"]]
    vocabulary = Vocabulary.of(corpus, 10)
    assert dict(zip(vocabulary.words, vocabulary.idf[1:], strict=True)) == pytest.approx(
        {"the": 0, "not": 0, "film": math.log(4 / 3), "plot": math.log(2)}
    )
    assert vocabulary.keywords(["the", "plot", "film", "not", "rare"], 3) == ["plot", "not", "rare"]
    assert vocabulary.keywords(["film", "plot", "film", "film"], 3) == ["film"] * 3


@pytest.mark.parametrize("seed", range(5))
def test_kernel_follows_equations_4_to_9_and_11(seed):
    random = np.random.default_rng(seed)
    texts = random_texts(random)
    vectors, gates, head, ratings = (
        random.normal(size=shape).astype(np.float32)
        for shape in [(WORDS, DIMENSIONS), (HIDDEN + DIMENSIONS + 2, 4 * HIDDEN), HIDDEN + 2, 6]
    )
    inputs = np.split(np.column_stack([vectors[texts.rows], texts.valences]), texts.starts[1:-1])
    expected = [plain_lstm(text, rating, gates, head) for text, rating in zip(inputs, ratings, strict=True)]
    assert lstm.run(*texts, ratings, vectors, gates, head) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_kernel_agrees_with_torch(seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    texts, ratings = random_texts(random), random.normal(size=6).astype(np.float32)
    trained = network.Network(random.normal(size=(WORDS, DIMENSIONS)).astype(np.float32), HIDDEN).eval()
    with torch.no_grad():
        trained.head.weight.normal_()
        expected = trained(*network.pad(texts, np.arange(6)), torch.from_numpy(ratings)).numpy()
    assert lstm.run(*texts, ratings, **trained.export()) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("emotion", "authority", "alpha", "rating"), [(0.9, 0.2, 0.7, 0.69), (0.9, 0.2, 1.0, 0.9), (0.9, 0.2, 0.0, 0.2)]
)
def test_prefilter_follows_equation_10(emotion, authority, alpha, rating):
    assert prefilter(emotion, authority, alpha) == pytest.approx(rating)
