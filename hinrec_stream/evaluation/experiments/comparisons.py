"""The methods that the papers compare with, from the libraries of the `compare` extra. None is tuned to the log."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from hinrec_stream.evaluation.experiments.sample import Known
from hinrec_stream.jobs.numerics import unit
from hinrec_stream.text.tokens import words

Scorer = Callable[[int, np.ndarray], np.ndarray]  # a user's scores for some posts
NEGATIVES = 4  # unengaged posts drawn for each engagement, where a method needs both


class Method(NamedTuple):
    """A comparison method, the modules that it imports, and what it needs of a log beyond engagements."""

    name: str
    fit: Callable[[Known], Scorer]
    modules: tuple[str, ...]
    needs: str = ""


def available(methods: tuple[Method, ...], known: Known, notes: list[str]) -> Iterator[Method]:
    """Yield the methods that can run, and note why the others cannot."""
    has = {"": True, "follows": len(known.follows) > 0, "text": sum(map(bool, known.texts)) >= 10}
    for method in methods:
        if not all(map(find_spec, method.modules)):
            notes.append(f"{method.name} is skipped: it needs `pip install '.[compare]'`.")
        elif not has[method.needs]:
            notes.append(f"{method.name} is skipped: it needs {method.needs}, and the sample has too little.")
        else:
            yield method


def _with_negatives(known: Known) -> Known:
    """Rate each engagement 1 and some other posts 0: from ones alone, a factorisation learns nothing."""
    drawn = np.random.default_rng(known.seed).integers(known.posts, size=NEGATIVES * len(known.user))
    cells = np.setdiff1d(np.repeat(known.user, NEGATIVES) * known.posts + drawn, known.user * known.posts + known.post)
    user, post = np.append(known.user, cells // known.posts), np.append(known.post, cells % known.posts)
    order = np.random.default_rng(known.seed).permutation(len(user))
    return known._replace(user=user[order], post=post[order], value=(order < len(known.user)).astype(float))


def _cornac(model: Any, known: Known, **modalities: Any) -> Any:
    from cornac.data import Dataset

    ids = ({row: row for row in range(count)} for count in (known.users, known.posts))
    dataset = Dataset(known.users, known.posts, *ids, (known.user, known.post, known.value), seed=known.seed)
    dataset.add_modalities(**modalities)
    return model.fit(dataset)


def _mf(known: Known) -> Scorer:
    from cornac.models import MF

    model = _cornac(MF(k=32, max_iter=50, learning_rate=0.03, seed=known.seed), _with_negatives(known))
    return lambda user, posts: model.score(user)[posts]


def _pmf(known: Known) -> Scorer:
    from cornac.models import PMF

    model = PMF(k=16, max_iter=30, learning_rate=0.01, lambda_reg=0.01, seed=known.seed)
    _cornac(model, _with_negatives(known))
    return lambda user, posts: model.score(user)[posts]


def _walks(known: Known, p: float, q: float) -> Scorer:
    """Embed users and posts as nodes of one kind, and score a pair with a perceptron, as hin-trust 4.2 describes."""
    from fastnode2vec import Graph, Node2Vec
    from sklearn.neural_network import MLPClassifier

    edges = np.column_stack([known.user, known.users + known.post]).astype(str).tolist()
    model = Node2Vec(Graph(edges, False, False, verbose=False), 64, 20, 5, p, q, seed=known.seed)
    model.train(epochs=10, verbose=False)
    vectors = np.zeros((known.users + known.posts, 64), np.float32)
    vectors[np.array(model.wv.index_to_key, int)] = 8 * unit(model.wv.vectors - model.wv.vectors.mean(axis=0))
    users, posts = vectors[: known.users], vectors[known.users :]
    pairs = _with_negatives(known)
    features, labels = users[pairs.user[:100_000]] * posts[pairs.post[:100_000]], pairs.value[:100_000]
    perceptron = MLPClassifier((16,), random_state=known.seed)
    for _ in range(5):
        perceptron.partial_fit(features, labels, classes=[0, 1])
    return lambda user, asked: perceptron.predict_proba(users[user] * posts[asked])[:, 1]


def _svdpp(known: Known) -> Scorer:
    from surprise import Dataset, Reader, SVDpp

    # The library's defaults are meant for ratings from 1 to 5.
    rows = zip(known.user.tolist(), known.post.tolist(), (1 + 4 * known.value).tolist(), known.user, strict=True)
    model = SVDpp(random_state=known.seed, cache_ratings=True)
    model.fit(Dataset(Reader(rating_scale=(1, 5))).construct_trainset(list(rows)))
    return lambda user, posts: np.array([model.predict(user, post).est - 1 for post in posts.tolist()]) / 4


def _sorec(known: Known) -> Scorer:
    from cornac.data import GraphModality
    from cornac.models import SoRec

    graph = GraphModality(data=[(user, target, 1.0) for user, target in known.follows.tolist()])
    graph.build({row: row for row in range(known.users)})
    model = _cornac(SoRec(k=10, max_iter=50, seed=known.seed), known, user_graph=graph)
    rated = np.bincount(known.post, minlength=known.posts) > 0
    mean = known.value.mean()  # for posts without a rating, whose factors stay random
    return lambda user, posts: np.array([model.score(user, post) if rated[post] else mean for post in posts.tolist()])


def _hft(known: Known) -> Scorer:
    from cornac.data import TextModality
    from cornac.models import HFT

    text = TextModality(corpus=[" ".join(words(text)[:48]) for text in known.texts], max_vocab=2_000)
    text.build()
    np.random.seed(known.seed)  # its topic sampler ignores `seed`
    model = HFT(max_iter=3, grad_iter=10, l2_reg=1.0, vocab_size=text.vocab.size, verbose=False, seed=known.seed)
    _cornac(model, known._replace(value=1 + 4 * known.value), item_text=text)
    return lambda user, posts: (model.score(user)[posts] - 1) / 4


HIN_TRUST = (
    Method("MF", _mf, ("cornac",)),
    Method("PMF", _pmf, ("cornac",)),
    Method("DeepWalk", lambda known: _walks(known, p=1, q=1), ("fastnode2vec", "sklearn")),
    Method("node2vec", lambda known: _walks(known, p=0.5, q=2), ("fastnode2vec", "sklearn")),
)
DMHR = (
    Method("SVD++", _svdpp, ("surprise",)),
    Method("SoRec", _sorec, ("cornac",), "follows"),
    Method("HFT", _hft, ("cornac",), "text"),
)
