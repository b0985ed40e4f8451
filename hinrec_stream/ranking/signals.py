"""Filling in each candidate's signals, which `catalogue` names."""

from typing import Any

import numpy as np

from hinrec_stream.compiled import inner, kernel
from hinrec_stream.intrinsics import prefetch, quick_exp2, quick_log2
from hinrec_stream.ranking.catalogue import COLUMN, ECHO, FOLLOWED, LONG, MINUTE, PRECEDES, SHARED
from hinrec_stream.ranking.history import first_engager
from hinrec_stream.ranking.sources import group_interest, has_interest
from hinrec_stream.ranking.workspace import Work
from hinrec_stream.state.adjacency import latest, position_of
from hinrec_stream.state.content import SHARE_SCALE, word_overlap
from hinrec_stream.state.layout import (
    COMMENT,
    ENGAGED,
    FEELING_SCALE,
    HOSTILE_BELOW,
    LIKE,
    NONE,
    ON,
    START,
    RATE,
    REPOST,
    SIZE,
    TOPICS_PER_POST,
    VECTOR_SIZE,
    Tables,
)
from hinrec_stream.state.popularity import RATES

f32 = np.float32

_COSINE, _CLOSEST = ECHO["cosine"], ECHO["closest"]
_RANKED = np.array([COLUMN[n] for n in ("youth","stir","heat_10800","closest")])
_RANKS = COLUMN["youth_rank"]
_PILE_ON = 3  # hostile comments, before a post can count as drawing mostly those
_WORDS_OF, _DISLIKES = 4, 4  # of the user's latest posts
_ALIKE_FROM = 0.5


@inner
def _cosine(a: Any, b: Any) -> Any:
    total = f32(0)
    for d in range(VECTOR_SIZE):
        total += a[d] * b[d]
    return total


@inner
def _has_text(t: Tables, post: int) -> bool:
    return t.posts[post].script != 0


@inner
def _sum_taste(t: Tables, w: Work) -> int:
    """Average the vectors of the user's posts, signed by emotion. List the disliked in `top`, and count them."""
    ask = w.ask[0]
    for d in range(VECTOR_SIZE):
        ask.taste[d] = 0
    disliked = 0
    for i in range(ask.history):
        past = w.past[i]
        if _has_text(t, past.post):
            hostile = past.emotion * FEELING_SCALE < HOSTILE_BELOW
            for d in range(VECTOR_SIZE):
                ask.taste[d] += f32(-1 if hostile else 1) / f32(4 + i) * t.content[past.post].vector[d]
            if hostile and disliked < _DISLIKES:
                w.top[disliked] = past.post
                disliked += 1
    length = np.sqrt(_cosine(ask.taste, ask.taste))
    for d in range(VECTOR_SIZE if length > 0 else 0):
        ask.taste[d] /= length
    return disliked


@inner
def _of_the_text(t: Tables, w: Work, c: int, disliked: int, only_own: bool) -> None:
    ask, candidate, s = w.ask[0], w.candidates[c], w.signals[c]
    s.topic_interest = s.group_interest = s.likeness = s.shared_words = candidate.aversion = 0
    if ask.user == NONE or not _has_text(t, candidate.post):
        return
    content, topics = t.content[candidate.post], t.topics[candidate.post]
    for k in range(TOPICS_PER_POST):
        s.topic_interest += topics.shares[k] * ask.interest[topics.ids[k]] / SHARE_SCALE
    s.group_interest = group_interest(t, ask, candidate.post, only_own)
    s.likeness = max(_cosine(ask.taste, content.vector), 0)
    for i in range(min(ask.history, _WORDS_OF)):
        if w.past[i].emotion * FEELING_SCALE >= HOSTILE_BELOW:
            s.shared_words += word_overlap(content.words, t.content[w.past[i].post].words)
    for k in range(disliked):
        other = t.content[w.top[k]]
        by_vector = (_cosine(content.vector, other.vector) - _ALIKE_FROM) / (1 - _ALIKE_FROM)
        candidate.aversion = max(candidate.aversion, by_vector, min(2 * word_overlap(content.words, other.words), 1))


@inner
def _of_the_post(t: Tables, w: Work, c: int, serving: bool) -> None:
    ask, candidate, s = w.ask[0], w.candidates[c], w.signals[c]
    row, met = t.posts[candidate.post], w.met[candidate.slot]
    piled_on = row.hostile >= _PILE_ON and 2 * row.hostile > row.counts[COMMENT] + row.counts[RATE]
    # Only lists are discounted. Were the examples too, the network would learn to see through it.
    discounted = serving and ask.discount_hostile and piled_on
    civility = candidate.civility = f32(1 - row.hostile / row.count if discounted else 1)
    age = max(ask.now - row.born, 0.0)
    idle = max(ask.now - row.last, 0.0) if row.count else age
    for echo in range(len(s.echoes)):
        s.echoes[echo] = civility * met.echoes[echo]
    for k in range(len(RATES)):
        s.heat[k] = civility * row.heat[k] * quick_exp2(-f32(idle) * RATES[k])
    s.count, s.comments = civility * row.count, civility * row.counts[COMMENT]
    s.reposts = row.counts[REPOST]; s.likes = row.counts[LIKE]
    s.youth, s.stir = LONG / (10 + age), LONG / (3 + (idle if civility > 0 else age))
    s.stir_in_events = 4096 / (1 + t.header[0].events - row.touched + (0 if civility > 0 else row.hostile))
    s.authority = civility * min(t.authorities[candidate.post] / t.header[0].top_authority, 1)
    s.hostility = 0 if discounted else row.hostile / (row.count + 1)
    s.filled_rating = civility * met.filled
    author = w.user_slots[row.author] - 1 if row.author != NONE else NONE
    s.author_affinity = w.near[author].affinity if author != NONE else 0
    s.author_followed = w.near[author].ties[FOLLOWED] if author != NONE else 0


@inner
def _of_its_engagers(t: Tables, w: Work, c: int) -> None:
    ask, candidate, s = w.ask[0], w.candidates[c], w.signals[c]
    entries, row = t.post_lists[candidate.post], t.posts[candidate.post]
    s.count_since_last = s.same_origin = s.origin_tie = s.latest_ties = s.latest_gap = 0
    s.born_just_after = s.born_just_before = s.age_fit = s.passed_over = s.pace = s.regulars = s.regulars_now = 0
    s.item_cosine = s.echoes[_COSINE] / np.sqrt(row.count + 1)
    if not ask.history:
        return
    last = t.posts[w.past[0].post]
    gap = row.born - last.born
    s.born_just_after = 4096 / (10 + gap) if gap >= 0 else 0
    s.born_just_before = 4096 / (10 - gap) if gap < 0 else 0
    off = 3 * (quick_log2(10 + max(ask.now - row.born, 0.0)) - quick_log2(10 + max(w.past[0].ts - last.born, 0.0)))
    s.age_fit = 4 / (1 + off * off)
    if not entries[SIZE]:
        return
    own = t.user_lists[ask.user, ENGAGED]
    newest = t.pool[own[START] + own[SIZE] - 1]
    at = position_of(t.pool, entries, newest)
    s.count_since_last = candidate.civility * (entries[START] + entries[SIZE] - at - (t.pool[at] < newest))
    s.passed_over = own[START] + own[SIZE] - position_of(t.pool, own, t.pool[entries[START]]) - 1
    s.pace = 4096 / (1 + t.header[0].edges - t.pool[entries[START]])
    origin = first_engager(t, candidate.post)
    if origin != NONE and w.user_slots[origin]:
        near = w.near[w.user_slots[origin] - 1]
        s.same_origin, s.origin_tie = near.origins, near.ties[SHARED]
    weight = f32(1)
    for at in latest(entries, 8):
        edge = t.edges[t.pool[at]]
        if edge.state == ON:
            s.latest_gap = LONG / (3 + max(ask.now - edge.ts, 0.0))
            experience = quick_log2(t.user_lists[edge.user, ENGAGED, SIZE])
            s.regulars += experience
            s.regulars_now += experience * s.latest_gap / (s.latest_gap + LONG / 600)
            if w.user_slots[edge.user]:
                near = w.near[w.user_slots[edge.user] - 1]
                s.latest_ties += weight * (near.ties[SHARED] + near.ties[PRECEDES])
        weight *= f32(0.6)


@inner
def _of_the_moment(t: Tables, w: Work) -> None:
    ask = w.ask[0]
    usual_age = usual_count = last_age = f32(0)
    for i in range(ask.history):
        row = t.posts[w.past[i].post]
        age = quick_log2(1 + max(w.past[i].ts - row.born, 0.0) / MINUTE)
        last_age = age if i == 0 else last_age
        usual_age += age / f32(ask.history)
        usual_count += quick_log2(1 + row.count) / f32(ask.history)
    pause = max(ask.now - t.users[ask.user].last, 0.0) / MINUTE if ask.history else 0.0
    earlier_pause = abs(w.past[0].ts - w.past[1].ts) / MINUTE if ask.history > 1 else 0.0
    usual_age, usual_count, last_age = f32(2) ** usual_age, f32(2) ** usual_count, f32(2) ** last_age
    for c in range(ask.candidates):
        s = w.signals[c]
        s.history, s.hub = t.user_lists[ask.user, ENGAGED, SIZE], min(t.hubs[ask.user] / t.header[0].top_hub, 1)
        s.pause, s.earlier_pause = pause, earlier_pause
        s.usual_age, s.usual_count, s.last_age = usual_age, usual_count, last_age


@kernel
def fill_signals(t: Tables, w: Work, matrix: Any, serving: bool) -> int:
    """Return the number of candidates."""
    ask = w.ask[0]
    disliked, only_own = _sum_taste(t, w), has_interest(ask)
    for c in range(ask.candidates if ask.written else 0):
        prefetch(t.content, w.candidates[c].post)
    for c in range(ask.candidates):
        _of_the_post(t, w, c, serving)
        _of_its_engagers(t, w, c)
        _of_the_text(t, w, c, disliked, only_own)
    if ask.user != NONE:
        _of_the_moment(t, w)
    for k in range(len(_RANKED)):
        for c in range(ask.candidates):
            w.keys[c] = matrix[c, _RANKED[k]]
        for c in range(ask.candidates):
            rank = np.int32(0)
            for other in range(ask.candidates):
                rank += np.int32(w.keys[other] >= w.keys[c])
            matrix[c, _RANKS + k] = 256 / rank
    return ask.candidates
