"""The Python API."""

import threading

import pytest

from hinrec_stream import InvalidEvent, InvalidRequest, InvalidSettings, Recommender
from tests.engine.support import crowd, event


def test_numbers_and_strings_are_one_id_and_filters_take_either():
    rec = Recommender({"feed": {"size": 2}})
    rec.learn_many([event("like", 7, 1), event("like", "7", "2"), *crowd("like", 3, 3), *crowd("like", 4, 2)])
    assert [item.post for item in rec.recommend(7)] == ["3", "4"]
    assert [item.post for item in rec.recommend("7", exclude=[3])] == ["4"]
    assert rec.recommend(7, exclude="3, 4") == []
    assert len(rec.recommend("stranger", limit=3)) == 3


def test_a_bad_event_is_named_and_loses_no_other():
    rec = Recommender()
    with pytest.raises(InvalidEvent, match=r"1 refused.*event 2: .*`post`"):
        rec.learn_many([event("like", "ann", "p"), event("like", "ann"), event("like", "ann", "q")])
    assert len(rec.recommend("bo")) == 2


@pytest.mark.parametrize("wish", [{"limit": 0}, {"limit": 201}, {"limit": "5"}, {"ranker": "best"}])
def test_a_bad_request_is_refused(wish):
    with pytest.raises(InvalidRequest):
        Recommender().recommend("bo", **wish)


def test_a_misspelt_setting_suggests_the_right_one():
    with pytest.raises(InvalidSettings, match=r"did you mean `feed\.size`"):
        Recommender({"feed": {"sise": 5}})


def test_threads_may_share_one():
    rec = Recommender({"jobs": {"enabled": False}})

    def work(name):
        for n in range(150):
            rec.learn_one(event("like", name, f"{name}{n}", n))
            rec.recommend(name)

    threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    seen = []
    while page := rec.recommend("stranger", 200, exclude=seen):
        seen += [item.post for item in page]
    assert len(seen) == 600
