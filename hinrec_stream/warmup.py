"""Compiling the engine ahead of its first use: `python -m hinrec_stream.warmup`. The result is cached."""

from hinrec_stream.batch import Batch
from hinrec_stream.engine import Engine
from hinrec_stream.events import parse_event
from hinrec_stream.jobs.training import JOBS, train
from hinrec_stream.lists import RANKERS, Request
from hinrec_stream.settings import Capacity, Settings
from hinrec_stream.simulation import simulate
from hinrec_stream.state.names import keys_of

_SMALL = Settings(capacity=Capacity(engagements=100, seen=100, posts=100))  # so that sweeps run too


def warm_up(events: int = 300) -> Engine:
    """Load, or compile, what applying events and making lists need, and return the scratch engine."""
    engine = Engine(_SMALL, inline_jobs=False)
    engine.apply(Batch.pack([parse_event(event) for event in simulate(events)]))
    user = engine.active_users(1)[0]
    for ranker in RANKERS:
        posts = [item.post for item in engine.recommend(user, Request(ranker=ranker)).items]
    engine.forbidden(keys_of([user]), keys_of(posts)[None])
    engine.is_deleted("")
    return engine


def main() -> None:
    engine = warm_up(2000)
    engine.digest()
    for job in JOBS:
        engine.activate(job, train(job, engine.snapshot(job), _SMALL))


if __name__ == "__main__":
    main()
