"""How far this worker's state is behind the topics. It compares offsets, so no two machines' clocks need agree."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from aiokafka import AIOKafkaConsumer, TopicPartition

from streams.kafka.clients import TRANSIENT, Reconnect
from streams.kafka.cluster import Cluster
from streams.kafka.topics import Layout
from streams.service.base import Service
from streams.service.entries import LINE_BITS

INTERVAL = 0.25
CONTACT_WITHIN = 5.0  # without a reading this recent, a worker cannot tell whether it is behind
FAR_BEHIND = 100_000  # events
CAUGHT_UP = 0.2  # the share of either limit that a worker must get back under

Ends = dict[TopicPartition, int]


class Progress:
    """`offsets` is a consumer that fetches nothing, so that its questions never wait behind a long poll."""

    def __init__(self, service: Service, cluster: Cluster, layout: Layout, offsets: AIOKafkaConsumer) -> None:
        self.offsets = offsets
        self._service, self._layout, self._max_lag = service, layout, cluster.settings.max_lag
        self._journal = TopicPartition(cluster.journal, 0)
        self._actions = [TopicPartition(cluster.actions, partition) for partition in range(layout.action_partitions)]
        # The topics' ends that the state has yet to pass, each with the last moment at which they may not have existed.
        self._readings: deque[tuple[float, Ends]] = deque(maxlen=10_000)
        self._read_at = time.monotonic()
        self._stuck_since: dict[TopicPartition, tuple[int, float]] = {}
        self._caught_up = self._passed_first = False
        self._first = (service.engine.events, sum(map(self._done, self._actions)))
        self._advanced = asyncio.Event()
        self._asking = asyncio.Lock()
        self._question: asyncio.Task[int] | None = None

    def marks(self) -> dict[int, int]:
        return self._service.replica.position.marks.get(self._layout.actions_id, {})

    def _done(self, partition: TopicPartition) -> int:
        if partition == self._journal:
            return self._service.replica.position.offset
        return self.marks().get(partition.partition, 0) >> LINE_BITS

    @property
    def in_contact(self) -> bool:
        return time.monotonic() - self._read_at < CONTACT_WITHIN

    @property
    def caught_up(self) -> bool:
        return self._caught_up and self.in_contact

    def problems(self) -> list[str]:
        now, limit = time.monotonic(), self._service.settings.service.stall_after
        if now - self._read_at > limit:
            return [f"the broker has not answered for {now - self._read_at:.0f} s"]
        held = [self._actions[number] for number in self._service.status.partitions if number < len(self._actions)]
        # Another worker's partitions are its affair, and one of ours may wait while the merge works through the others.
        for partitions in ([self._journal], held):
            waits = [now - self._stuck_since[p][1] for p in partitions if p in self._stuck_since]
            if waits and min(waits) > limit:
                return [f"records are waiting in {partitions[0].topic}, and none was consumed for {limit:g} s"]
        return []

    def advanced(self) -> None:
        """Wake those who wait for the state to move."""
        self._advanced.set()
        self._advanced = asyncio.Event()

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._advanced.wait()

    async def reach(self, offset: int) -> None:
        """Wait until the journal's entries before `offset` are applied."""
        await self.until(lambda: self._done(self._journal) >= offset)

    async def reach_action(self, partition: int, offset: int) -> None:
        """Wait until this record of the actions topic is applied."""
        await self.until(lambda: self._done(self._actions[partition]) > offset)

    async def reach_end(self) -> None:
        await self.reach(await self.journal_end())

    async def journal_end(self) -> int:
        """Ask where the journal ends now. Callers share a question, but never one that has already been put."""
        if self._question is None:
            self._question = asyncio.create_task(self._ask())
            self._question.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._question)

    async def _ask(self) -> int:
        async with self._asking:
            self._question = None
            return int((await self.offsets.end_offsets([self._journal]))[self._journal])

    async def run(self) -> None:
        while True:
            asked, applied = time.monotonic(), self._done(self._journal)
            try:
                ends = await self.offsets.end_offsets([self._journal, *self._actions])
            except TRANSIENT:
                pass  # `in_contact` lapses by itself
            else:
                if ends[self._journal] < applied:
                    raise Reconnect("the journal has become shorter")
                self._note(ends, asked)
            await asyncio.sleep(INTERVAL)

    def _waiting(self, ends: Ends) -> Ends:
        return {partition: end - done for partition, end in ends.items() if end > (done := self._done(partition))}

    def _note(self, ends: Ends, asked: float) -> None:
        now, status = time.monotonic(), self._service.status
        if len(self._readings) == self._readings.maxlen:
            self._readings.pop()
        self._readings.append((self._read_at, ends))
        self._read_at = asked
        while self._readings and not self._waiting(self._readings[0][1]):
            self._readings.popleft()
            self._passed_first = True
        waiting = self._waiting(ends)
        before, self._stuck_since = self._stuck_since, {}
        for partition in waiting:
            done, since = before.get(partition, (-1, now))
            self._stuck_since[partition] = (self._done(partition), since if done == self._done(partition) else now)
        status.lag = sum(waiting.values())
        status.lag_seconds = now - self._readings[0][0] if self._readings else 0.0
        records = sum(map(self._done, self._actions)) - self._first[1]
        events_a_record = max(1.0, (self._service.engine.events - self._first[0]) / max(1, records))
        behind = max(status.lag * events_a_record / FAR_BEHIND, status.lag_seconds / self._max_lag)
        self._caught_up = self._passed_first and behind <= (1 if self._caught_up else CAUGHT_UP)
        self.advanced()
