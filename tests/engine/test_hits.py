"""HITS against power iteration on a dense matrix."""

import numpy as np
import pytest
from scipy import sparse, stats

from hinrec_stream import Recommender
from hinrec_stream.simulation import simulate
from hinrec_stream.state.layout import POST_SPACE
from hinrec_stream.state.names import row_of
from tests.engine.support import engine_with, event, pack


def power_iteration(events):
    pairs = sorted({(fields["user"], fields["post"]) for fields in events})
    (users, rows), (posts, columns) = (np.unique(names, return_inverse=True) for names in zip(*pairs, strict=True))
    matrix = sparse.csr_array((np.ones(len(pairs)), (rows, columns)))
    hubs = np.ones(len(users))
    for _ in range(500):
        authorities = matrix.T @ hubs
        authorities /= np.linalg.norm(authorities)
        hubs = matrix @ authorities
        hubs /= np.linalg.norm(hubs)
    return dict(zip(users.tolist(), hubs, strict=True)), dict(zip(posts.tolist(), authorities, strict=True))


def test_worked_example():
    rec = Recommender()
    rec.learn_many([event("like", "ann", "p"), event("click", "ann", "p"), event("like", "ann", "q")])
    rec.learn_many([event("repost", "bo", "p"), event("like", "bo", "q"), event("unlike", "bo", "q", 1)])
    golden = (1 + 5**0.5) / 2
    assert [rec.authority("p"), rec.hub("ann")] == pytest.approx([golden / (1 + golden**2) ** 0.5] * 2, abs=1e-5)
    assert [rec.authority("q"), rec.hub("bo")] == pytest.approx([1 / (1 + golden**2) ** 0.5] * 2, abs=1e-5)
    assert rec.authority("unknown") == rec.hub("unknown") == 0


def test_the_python_api_gives_the_converged_scores():
    events = list(simulate(3_000, 2, engagements_only=True))
    rec = Recommender()
    rec.learn_many(events)
    hubs, authorities = power_iteration(events)
    assert {user: rec.hub(user) for user in hubs} == pytest.approx(hubs, abs=1e-5)
    assert {post: rec.authority(post) for post in authorities} == pytest.approx(authorities, abs=1e-5)


@pytest.mark.parametrize("shape", ["microblog", "forum"])
def test_the_online_scores_that_ranking_reads_stay_close_to_converged(shape):
    events = list(simulate(60_000, 4, shape=shape, engagements_only=True))
    engine, batch = engine_with([], jobs={"enabled": False}), pack(events)
    for stop in (3_333, 11_111, 29_999, 47_000, 60_000):
        engine.apply(batch, engine.events, stop)
        exact = power_iteration(events[:stop])[1]
        top = sorted(exact, key=exact.get)[-100:]
        online = [engine.tables.authorities[row_of(engine.tables, POST_SPACE, post)] for post in top]
        assert stats.spearmanr(online, [exact[post] for post in top]).statistic >= 0.95
