"""The events of a simulated community, drawn a step at a time."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from random import Random
from typing import Any

import numpy as np

from hinrec_stream.simulation.community import CELLS, GROUPS, SHAPES, People, Posts, Shape
from hinrec_stream.simulation.texts import CATEGORIES, LANGUAGES, write_comment, write_post

Fields = dict[str, Any]

START = 1_700_000_000.0
_ENGAGEMENTS = ("click", "like", "comment", "repost", "bookmark", "rate")
# Shares of the events that are neither posts nor engagements. The last three answer an earlier event.
_OTHERS = {
    "seen": 0.04,
    "hide": 0.004,
    "follow": 0.05,
    "mute": 0.001,
    "block": 0.001,
    "protect": 0.0003,
    "suspend_user": 0.0001,
    "withhold_post": 0.0003,
    "delete_post": 0.001,
    "delete_user": 0.0003,
    "follow_back": 0.025,
    "undo": 0.008,
    "lift": 0.0005,
}
_TYPES = (*_ENGAGEMENTS, *_OTHERS, "post")
_UNDO = {name: f"un{name}" for name in ("like", "comment", "repost", "bookmark", "hide", "follow", "mute", "block")}
_LIFT = {"protect": "unprotect", "suspend_user": "restore_user", "withhold_post": "restore_post"}
_DIVISIVE_EVERY = 29  # one post in so many draws mostly hostile comments


class _Details:
    """Fills in what a drawn event's type needs beyond a user and a post."""

    def __init__(self, seed: int, posts: Posts) -> None:
        self._random = Random(seed)
        self._posts = posts
        self.departed: deque[int] = deque(maxlen=100)
        self._earlier: dict[str, deque[Fields]] = {name: deque(maxlen=200) for name in ("follow_back", "undo", "lift")}

    def complete(self, event: Fields, user: int, post: int, author: int, other: int) -> None:
        name = event["type"]
        if name == "post":
            self._write(event, post)
        elif name in ("comment", "rate"):
            self._judge(event, user, post)
        elif name in ("follow", "mute", "block"):
            del event["post"]
            event["target"] = f"u{other}"
        elif name in ("protect", "suspend_user"):
            del event["post"]
        elif name == "delete_post":
            event["user"] = f"u{author}"
            self._posts.retire(post)
        elif name == "delete_user" and self.departed:
            del event["post"]
            event["user"] = f"u{self.departed.pop()}"
        elif self._earlier.get(name):
            return self._answer(event, self._earlier[name].popleft())
        elif name in self._earlier or name == "delete_user":
            event["type"] = "seen"
        self._remember(event)

    def _remember(self, event: Fields) -> None:
        name = event["type"]
        if name in _LIFT:
            self._earlier["lift"].append(event.copy())
        elif name == "follow" and self._random.random() < 0.6:
            self._earlier["follow_back"].append(event.copy())
        elif name in _UNDO and self._random.random() < 0.2:
            self._earlier["undo"].append(event.copy())

    def _answer(self, event: Fields, earlier: Fields) -> None:
        del event["post"]
        if event["type"] == "follow_back":
            event.update(type="follow", user=earlier["target"], target=earlier["user"])
        else:
            event.update({key: earlier[key] for key in ("user", "post", "target") if key in earlier})
            event["type"] = _UNDO.get(earlier["type"]) or _LIFT[earlier["type"]]

    def _write(self, event: Fields, post: int) -> None:
        language, group = divmod(post % CELLS, GROUPS)
        text = write_post(self._random, group, language)
        event.update(text=text, category=CATEGORIES[group], lang=LANGUAGES[language])
        chance = self._random.random()
        if chance < 0.02:
            event["visibility"] = "followers" if chance < 0.015 else "unlisted"
        elif chance < 0.04:
            event["labels"] = ["spoiler" if chance < 0.03 else "sensitive"]
        elif chance < 0.06 and post >= CELLS:
            event["reply_to"] = f"p{post - CELLS}"

    def _judge(self, event: Fields, user: int, post: int) -> None:
        goodwill = 0.1 if post % _DIVISIVE_EVERY == 7 else 0.88 if (user - post) % GROUPS == 0 else 0.35
        pleased = self._random.random() < goodwill
        if event["type"] == "rate":
            event["rating"] = self._random.choice((0.75, 1.0) if pleased else (0.0, 0.25, 0.5))
        else:
            language, group = divmod(post % CELLS, GROUPS)
            event["text"] = write_comment(self._random, group, language, pleased)


class _Simulation:
    def __init__(self, events: int, seed: int, shape: Shape, users: int, posts: int, turnover: float, bare: bool):
        self._random = np.random.default_rng(seed)
        self._events, self._shape, self._bare = events, shape, bare
        self._people = People(self._random, users, turnover, shape)
        self._posts = Posts(self._random, posts, self._people.seats, shape)
        self._details = _Details(seed, self._posts)
        self._total_posts = posts
        engagements = np.array(shape.engagements)
        if bare:
            engagements[_ENGAGEMENTS.index("rate")] = 0
        others = np.array(list(_OTHERS.values())) * (not bare)
        self._shares = np.append(engagements / engagements.sum() * (1 - others.sum()), others)
        self._clock = START
        self._mean_gap = 2 * 86_400 * (events / 1000) ** 0.3 / events  # two days for 1,000 events, a month for 10M

    def steps(self) -> Iterator[list[Fields]]:
        """Yield the stream in steps, within which the community stands still. The first only publishes."""
        step = min(max(self._events // 500, 16), 8192)
        done = min(CELLS, self._events)
        yield self._step(done, done)
        while done < self._events:
            size = min(step, self._events - done)
            done += size
            due = CELLS + (self._total_posts - CELLS) * done // self._events - self._posts.count
            yield self._step(size, min(max(due, 0), size))
            self._details.departed.extend(self._people.turn_over(done / self._events))

    def _times(self, size: int, burst: bool) -> np.ndarray:
        daily = 1 + 0.6 * np.sin(self._clock * 2 * np.pi / 86_400)
        times = self._clock + np.cumsum(self._random.exponential(self._mean_gap * daily / (5 if burst else 1), size))
        self._clock = times[-1]
        return times.round(3)

    def _choose_posts(self, seats: np.ndarray) -> np.ndarray:
        """Most engagements stay in the user's cell, some with their friends; few cross a language."""
        chance = self._random.random(len(seats))
        elsewhere = self._random.integers(CELLS, size=len(seats))
        same_language = seats % CELLS // GROUPS * GROUPS + elsewhere % GROUPS
        cells = np.select([chance < self._shape.loyalty, chance < 0.98], [seats % CELLS, same_language], elsewhere)
        posts = self._posts.in_cells(cells)
        return np.where(chance < 0.25, self._posts.latest_of(self._people.friends(seats), posts), posts)

    def _choose_others(self, seats: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Users follow their friends and their cell's busiest members, and shun people of other groups."""
        friends = self._people.friends(seats)
        following = types == _TYPES.index("follow")
        others = self._people.in_cells(np.where(following, seats, seats + 3) % CELLS)
        return np.where(following & ((self._random.random(len(seats)) < 0.7) | (others == seats)), friends, others)

    def _step(self, size: int, new_posts: int) -> list[Fields]:
        random, people = self._random, self._people
        burst = self._posts.count > 0 and random.random() < self._shape.bursts
        if burst:
            self._posts.go_viral()
        types = random.choice(len(self._shares), size, p=self._shares)
        seats = people.actors(size)
        posts = self._choose_posts(seats)
        authors = self._posts.authors(posts)
        seats = np.where(people.occupant[seats] == authors, people.friends(seats), seats)

        rows = np.sort(random.choice(size, new_posts, replace=False))
        types[rows] = _TYPES.index("repost" if self._bare else "post")
        posts[rows] = self._posts.count + np.arange(new_posts)
        seats[rows] = people.in_cells(posts[rows] % CELLS)
        users = people.occupant[seats]
        self._posts.publish(seats[rows], users[rows])

        columns = (types, self._times(size, burst), users, posts)
        events = [
            {"type": _TYPES[kind], "ts": ts, "user": f"u{user}", "post": f"p{post}"}
            for kind, ts, user, post in zip(*(column.tolist() for column in columns), strict=True)
        ]
        if not self._bare:
            others = people.occupant[self._choose_others(seats, types)]
            rows = np.flatnonzero(types != _TYPES.index("click"))
            for row, *numbers in np.stack([np.arange(size), users, posts, authors, others], 1)[rows].tolist():
                self._details.complete(events[row], *numbers)
        return events


def simulate_chunks(
    events: int,
    seed: int = 0,
    *,
    shape: str = "microblog",
    users: int | None = None,
    posts: int | None = None,
    turnover: float = 0.5,
    engagements_only: bool = False,
) -> Iterator[list[Fields]]:
    """Yield exactly `events` events in time order, in lists of a few thousand at most.

    `users` and `posts` are about how many there are over the whole stream; by default they grow with it.
    `turnover` is how many times the community's members are replaced. With `engagements_only` every event is an
    engagement without text.
    """
    if events > 0:
        form = SHAPES[shape]
        users = users or events // form.events_per_user
        posts = max(CELLS, posts or events // form.events_per_post)
        yield from _Simulation(events, seed, form, users, posts, turnover, engagements_only).steps()


def simulate(events: int, seed: int = 0, **options: Any) -> Iterator[Fields]:
    """Yield the events of `simulate_chunks` one by one."""
    return chain.from_iterable(simulate_chunks(events, seed, **options))
