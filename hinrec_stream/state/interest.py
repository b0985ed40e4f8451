"""A user's topic interest: the topics of the posts they wrote or engaged with in the sliding window W.

It is summed from the edges when asked for, so old entries, undone ones and deleted posts leave by themselves.
"""

from typing import Any

import numpy as np

from hinrec_stream.compiled import kernel
from hinrec_stream.state.adjacency import latest
from hinrec_stream.state.layout import AUTHORED, ENGAGED, HOSTILE_BELOW, LEAD, TOPICS_PER_POST

EVERYTHING = 1 << 30


@kernel
def sum_interest(
    pool: Any, lists: Any, edges: Any, posts: Any, topics: Any, user: int, since: float, most: int, out: Any
) -> bool:
    """Write the shares of each topic among the user's latest `most` posts after `since`; tell whether there are any."""
    for topic in range(len(out)):
        out[topic] = 0
    total = 0
    for which in (ENGAGED, AUTHORED):
        for at in latest(lists[user, which], most):
            post = pool[at]
            if which == ENGAGED:
                edge = edges[pool[at]]
                post = edge.subject
                counts = edge.flags & LEAD != 0 and edge.ts > since and edge.feeling >= HOSTILE_BELOW
            else:
                counts = posts[post].author == user and posts[post].born > since
            for k in range(TOPICS_PER_POST if counts else 0):
                out[topics[post].ids[k]] += topics[post].shares[k]
                total += topics[post].shares[k]
    for topic in range(len(out) if total else 0):
        out[topic] /= np.float32(total)
    return total > 0
