"""Who is in a simulated community, and which posts hold its attention.

Users and posts are numbers. A number modulo CELLS is its cell: one interest group in one language.
"""

from typing import NamedTuple

import numpy as np

from hinrec_stream.simulation.texts import CATEGORIES, LANGUAGES

GROUPS = len(CATEGORIES)
CELLS = GROUPS * len(LANGUAGES)
CIRCLE = 8  # users of one cell who follow each other, and read each other's posts


class Shape(NamedTuple):
    """The character of a stream."""

    events_per_user: int
    events_per_post: int
    activity_spread: float  # sigma of the log-normal that users' activity follows
    appeal_spread: float  # the same for posts
    attention: float  # the age, as a share of all posts, at which a post has lost most of its appeal
    loyalty: float  # the share of engagements that stay in the user's group
    bursts: float  # the share of steps in which a post goes viral
    engagements: tuple[float, ...]  # shares of click, like, comment, repost, bookmark and rate


SHAPES = {
    "microblog": Shape(30, 20, 1.4, 1.3, 0.015, 0.85, 0.03, (0.22, 0.40, 0.15, 0.15, 0.04, 0.04)),
    "forum": Shape(80, 50, 1.8, 0.9, 0.12, 0.7, 0.005, (0.50, 0.12, 0.22, 0.02, 0.06, 0.08)),
}


def group_of(name: str) -> int:
    """Return the planted interest group of a simulated user or post, as an index into CATEGORIES.

    >>> CATEGORIES[group_of("u17")], CATEGORIES[group_of("p2")]
    ('technology', 'food')
    """
    return int(name[1:]) % GROUPS


def _draw(random: np.random.Generator, cumulative: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Draw from each range of indices by weight. `cumulative` holds the running sum of the weights, from 0."""
    point = cumulative[low] + random.random(len(low)) * (cumulative[high] - cumulative[low])
    return np.clip(np.searchsorted(cumulative, point, "right") - 1, low, high - 1)


class People:
    """Seats of unequal activity. Users come and go as a seat passes from one to the next."""

    def __init__(self, random: np.random.Generator, users: int, turnover: float, shape: Shape) -> None:
        self._random = random
        self._rows = max(2, round(users / (1 + turnover) / CELLS))
        self.seats = self._rows * CELLS
        self._newcomers = max(0, users - self.seats)
        self._arrived = 0
        self._leaving_order = random.permutation(self.seats)
        self._turn = 0
        self.occupant = np.arange(self.seats)
        activity = random.lognormal(0, shape.activity_spread, self.seats)  # a cell after the other
        self._cumulative = np.append(0, np.cumsum(np.minimum(activity, activity.sum() / 100)))

    def in_cells(self, cells: np.ndarray) -> np.ndarray:
        """Draw a seat from each of these cells, by activity."""
        drawn = _draw(self._random, self._cumulative, cells * self._rows, (cells + 1) * self._rows)
        return drawn % self._rows * CELLS + cells

    def actors(self, count: int) -> np.ndarray:
        """Draw seats by activity. Every fifth goes by turns, so that the quietest users appear too."""
        seats = self.in_cells(self._random.integers(CELLS, size=count))
        turns = self._turn + np.arange(len(seats[::5]))
        seats[::5] = self._leaving_order[::-1][turns % self.seats]
        self._turn += len(turns)
        return seats

    def friends(self, seats: np.ndarray) -> np.ndarray:
        """Draw another seat from the circle of each."""
        rows = seats // CELLS
        others = rows ^ self._random.integers(1, CIRCLE, len(seats))
        return np.where(others < self._rows, others, rows - 1) % self._rows * CELLS + seats % CELLS

    def turn_over(self, progress: float) -> list[int]:
        """Seat the newcomers that are due at this share of the stream, and return the users who left."""
        due = int(self._newcomers * min(1.0, progress * 1.1))
        seats = self._leaving_order[np.arange(self._arrived, due) % self.seats]
        self._arrived = due
        left: list[int] = self.occupant[seats].tolist()
        np.add.at(self.occupant, seats, self.seats)
        return left


class Posts:
    """The latest posts, in a ring. Each draws attention by its appeal, which fades as newer ones come."""

    def __init__(self, random: np.random.Generator, posts: int, seats: int, shape: Shape) -> None:
        self._random = random
        self._spread = shape.appeal_spread
        self._half_life = max(2.0 * CELLS, posts * shape.attention)
        self._size = CELLS * int(min(12 * self._half_life, posts + CELLS, 200_000) // CELLS + 1)
        self._number = np.zeros(self._size, np.int64)
        self._appeal = np.zeros(self._size)
        self._author = np.zeros(self._size, np.int64)
        self._latest_of_seat = np.full(seats, -1)
        self.count = 0

    def publish(self, seats: np.ndarray, authors: np.ndarray) -> None:
        """Add the next posts. The cell of each seat must be that of its post's number."""
        numbers = self.count + np.arange(len(seats))
        places = numbers % self._size
        self._number[places], self._author[places] = numbers, authors
        self._appeal[places] = self._random.lognormal(0, self._spread, len(seats))
        self._latest_of_seat[seats] = numbers
        self.count += len(seats)

    def authors(self, posts: np.ndarray) -> np.ndarray:
        return self._author[posts % self._size]

    def retire(self, post: int) -> None:
        self._appeal[post % self._size] = 0

    def go_viral(self) -> None:
        """Give one of the newest posts as much appeal as dozens of others."""
        post = self.count - 1 - self._random.integers(min(self.count, CELLS))
        self._appeal[post % self._size] *= self._half_life / 2

    def in_cells(self, cells: np.ndarray) -> np.ndarray:
        """Draw a post from each of these cells, by its appeal today."""
        fading = 1 + (self.count - self._number) / self._half_life
        weights = (self._appeal / (fading * fading * fading)).reshape(-1, CELLS).T
        rows = weights.shape[1]
        drawn = _draw(self._random, np.append(0, np.cumsum(weights)), cells * rows, (cells + 1) * rows)
        return self._number[drawn % rows * CELLS + cells]

    def latest_of(self, seats: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """Return each seat's latest post, where that is still fresh."""
        posts = self._latest_of_seat[seats]
        fresh = (posts >= max(0, self.count - min(3 * self._half_life, self._size))) & (
            self._appeal[posts % self._size] > 0
        )
        return np.where(fresh, posts, otherwise)
