"""A plain model of the contract's rules, and random streams of every event type to try them on."""

from collections import defaultdict

from hypothesis import strategies as st

USERS = ["ann", "bo", "cy", "di"]
POSTS = ["p0", "p1", "p2", "p3", "p4", "p5"]
ENGAGEMENTS = ["click", "like", "comment", "repost", "bookmark", "rate"]
UNDO = {f"un{kind}": kind for kind in ["like", "comment", "repost", "bookmark", "hide"]}
UNDO |= {f"un{kind}": kind for kind in ["follow", "mute", "block", "protect"]}
UNDO |= {"restore_post": "withhold_post", "restore_user": "suspend_user"}
ON_USERS = ["follow", "mute", "block", "unfollow", "unmute", "unblock"]
ON_NOTHING = ["protect", "unprotect", "suspend_user", "restore_user", "delete_user"]
ON_POSTS = [*ENGAGEMENTS, "seen", "hide", "unlike", "uncomment", "unrepost", "unbookmark", "unhide"]
ON_POSTS += ["withhold_post", "restore_post", "delete_post"]
STRICTNESS = ["public", "followers", "unlisted"]


def author_of(post):
    return USERS[POSTS.index(post) % len(USERS)]


def random_event(random, with_posts):
    kind = random.choice(ON_POSTS + ON_USERS * 2 + ON_NOTHING + ["like"] * 8 + ["post"] * 16 * with_posts)
    if kind.startswith("delete") and random.random() < 0.7:
        kind = "repost"
    event = {"type": kind, "ts": random.randint(1, 6), "user": random.choice(USERS)}
    if kind in ON_USERS:
        event["target"] = random.choice(USERS)
    elif kind not in ON_NOTHING:
        event["post"] = random.choice(POSTS)
    if kind == "rate":
        event["rating"] = random.random()
    if kind in ENGAGEMENTS and random.random() < 0.3:
        event["author"] = author_of(event["post"])
    if kind == "post":
        event["user"] = author_of(event["post"])
        if random.random() < 0.4:
            event["visibility"] = random.choice(STRICTNESS)
        if random.random() < 0.05:
            event["reply_to"] = "p0"
    return event


@st.composite
def streams(draw):
    """Draw a stream, and the same events in another order."""
    random = draw(st.randoms(use_true_random=True))
    with_posts = random.random() < 0.7
    events = [random_event(random, with_posts) for _ in range(draw(st.integers(1, 70)))]
    return events, random.sample(events, len(events))


class Reference:
    def __init__(self, events):
        self.times = defaultdict(lambda: [-1, -1])  # the latest action, and the latest undo
        self.authors, self.visibility = {}, {}
        self.announced, self.replies = set(), set()
        for event in events:
            kind, post = event["type"], event.get("post")
            action = UNDO.get(kind, kind)
            user = None if action in ("withhold_post", "delete_post") else event["user"]
            times = self.times[action, user, event.get("target", post)]
            times[kind in UNDO] = max(times[kind in UNDO], event["ts"])
            if kind == "post" or "author" in event:
                self.authors[post] = event.get("author", user)
            if kind == "post":
                self.announced.add(post)
            if "reply_to" in event:
                self.replies.add(post)
            if "visibility" in event:
                said = event["ts"], STRICTNESS.index(event["visibility"])
                self.visibility[post] = max(self.visibility.get(post, said), said)

    def stands(self, action, user, subject=None):
        """The action stands, a tie included."""
        done, undone = self.times[action, user, subject]
        return done >= max(undone, 0)

    def holds(self, action, user, subject):
        """The action stands, a tie not included, and neither end has been deleted."""
        done, undone = self.times[action, user, subject]
        return done > undone and not self.is_deleted(user) and not self.is_deleted(subject)

    def is_deleted(self, name):
        if name in USERS:
            return self.stands("delete_user", name)
        return self.stands("delete_post", None, name) or self.stands("delete_user", self.authors.get(name))

    def engagers(self, post):
        engaged = {user for user in USERS for kind in ENGAGEMENTS if self.holds(kind, user, post)}
        return {user for user in engaged if not self.stands("suspend_user", user)}

    def may_list(self, user, post):
        user = None if user not in USERS or self.is_deleted(user) else user
        author, visibility = self.authors.get(post), STRICTNESS[self.visibility.get(post, (0, 0))[1]]
        if self.is_deleted(post) or self.stands("withhold_post", None, post):
            return False
        if post not in self.announced and (self.announced or not self.engagers(post)):
            return False
        if visibility == "unlisted" or post in self.replies:
            return False
        if any(self.stands(kind, user, post) for kind in [*ENGAGEMENTS, "seen", "hide"]):
            return False
        if author is None:
            return True
        if author == user or self.stands("suspend_user", author):
            return False
        if (
            self.stands("block", user, author)
            or self.stands("block", author, user)
            or self.stands("mute", user, author)
        ):
            return False
        restricted = visibility == "followers" or self.stands("protect", author)
        return not restricted or (user is not None and self.holds("follow", user, author))

    def trust(self, user, other):
        def of(kind, who, subjects):
            return {subject for subject in subjects if self.holds(kind, who, subject)}

        def jaccard(kind, subjects):
            mine, theirs = of(kind, user, subjects), of(kind, other, subjects)
            return len(mine & theirs) / len(mine | theirs) if mine | theirs else 0

        mine = [post for kind in ("like", "comment", "repost") for post in of(kind, user, POSTS)]
        mutual = mine and self.holds("follow", user, other) and self.holds("follow", other, user)
        first = sum(self.authors.get(post) == other for post in mine) / len(mine) if mutual else 0
        return [first, jaccard("follow", USERS), *(jaccard(kind, POSTS) for kind in ("comment", "like", "repost"))]
