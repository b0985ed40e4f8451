"""HITS over users and the posts they engaged with (dmhr 1-2): a(p) = Σ h(u) and h(u) = Σ a(p), each of length 1.

Each new edge moves its two scores at once. Whenever the graph has changed by a tenth, a few rounds of power iteration,
started from the current scores, spread the change.
"""

from typing import Any

import numpy as np

from hinrec_stream.compiled import inner, kernel
from hinrec_stream.state.layout import LEAD, SUSPENDED, Tables

_EDGE_VISITS = 1_000_000  # spent on one refresh, beyond the fewest rounds
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 40
_CHANGE = 10


@inner
def reinforce(hubs: Any, authorities: Any, singular_value: float, user: int, post: int) -> None:
    """Add a new edge's terms to equations 1 and 2. At the fixed point, both sums are scaled by the singular value."""
    if singular_value > 0:
        hubs[user] = min(hubs[user] + authorities[post] / singular_value, 1.0)
        authorities[post] = min(authorities[post] + hubs[user] / singular_value, 1.0)


@kernel
def _pairs(edges: Any, suspended: Any, users: Any, posts: Any) -> int:
    count = 0
    for edge in edges:
        if edge.flags & LEAD and not suspended[edge.user]:
            users[count], posts[count] = edge.user, edge.subject
            count += 1
    return count


@kernel
def _spread(sources: Any, scores: Any, targets: Any, sums: Any) -> float:
    """Set each target to the sum of its sources' scores, scale to length 1, and return the length before."""
    for i in range(len(sums)):
        sums[i] = 0
    for i in range(len(sources)):
        sums[targets[i]] += scores[sources[i]]
    length = 0.0
    for i in range(len(sums)):
        length += sums[i] * sums[i]
    length = np.sqrt(length)
    for i in range(len(sums)):
        sums[i] = sums[i] / length if sums[i] > 1e-20 * length else 0
    return length


def iterate(t: Tables, rounds: int, tolerance: float, warm: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """Return hubs, authorities and the singular value after power iteration, changing nothing."""
    header = t.header[0]
    users, posts = np.empty((2, header["edges"]), np.int32)
    suspended = t.users["flags"][: header["users"]] & SUSPENDED != 0
    count = _pairs(t.edges[: header["edges"]], suspended, users, posts)
    users, posts = users[:count], posts[:count]
    # Every hub starts above zero, or a part of the graph that has overtaken the rest could never show it.
    hubs = np.full(header["users"], 0.1 / np.sqrt(max(header["users"], 1)))
    if warm:
        hubs += t.hubs[: header["users"]]
    authorities = np.zeros(header["posts"])
    singular_value = 0.0
    for _ in range(rounds):
        before = authorities.copy()
        _spread(users, hubs, posts, authorities)
        singular_value = _spread(posts, authorities, users, hubs)
        if np.abs(authorities - before).max(initial=0) <= tolerance:
            break
    return hubs, authorities, singular_value


def refresh(t: Tables) -> None:
    """Bring the online scores back to the fixed point, if it is time."""
    header = t.header[0]
    if header["events"] >= header["next_hits"]:
        rounds = min(max(_EDGE_VISITS // max(header["edges"], 1), _FEWEST_ROUNDS), _MOST_ROUNDS)
        hubs, authorities, header["singular_value"] = iterate(t, rounds, 1e-3, warm=True)
        t.hubs[: len(hubs)], t.authorities[: len(authorities)] = hubs, authorities
        header["top_hub"], header["top_authority"] = hubs.max(initial=0) or 1, authorities.max(initial=0) or 1
        header["next_hits"] = header["events"] + max(header["edges"], header["users"], header["posts"]) // _CHANGE


def converged(t: Tables) -> tuple[np.ndarray, np.ndarray]:
    """Return hubs and authorities at the fixed point."""
    return iterate(t, 1000, 1e-8, warm=False)[:2]
