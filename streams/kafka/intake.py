"""From this worker's partitions of the actions topic to the journal: validate, merge, pack, append."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from hinrec_stream.batch import Batch
from hinrec_stream.events import Event, Refusal
from streams.kafka.clients import Expired
from streams.kafka.link import Link
from streams.kafka.merge import Merger
from streams.service import entries
from streams.service.entries import LINE_BITS, Events, Sources
from streams.service.payloads import RECORD_BYTES, parse_payload
from streams.service.status import DeadLetter, TooLarge
from streams.service.tasks import run_together

FETCH_RECORDS = 4096  # read from a partition at a time, while fewer events than this wait in it
ENTRY_EVENTS = 16_384
ENTRIES_AHEAD = 2  # of this worker's own engine; running further ahead would only make its lists older
PATIENCE = 1.0  # seconds that the merge waits for a partition that is known to hold more
COMMIT_INTERVAL = 1.0
LETTERS_PER_RECORD = 1000
_LOG_APPEND_TIME = 1

log = logging.getLogger(__name__)


def parse_records(records: Sequence[ConsumerRecord], now: float) -> tuple[list[Event], list[int], list[DeadLetter]]:
    """Return the valid events, the place of each, and the dead letters."""
    events: list[Event] = []
    places: list[int] = []
    letters: list[DeadLetter] = []
    for record in records:
        # A producer may date its records as it likes, so only the broker's stamp tells when one arrived.
        arrival = (record.timestamp + 1) / 1000 if record.timestamp_type == _LOG_APPEND_TIME else now
        value = record.value or b""
        try:
            found, refusals = parse_payload(value, arrival)
        except TooLarge as error:
            found, refusals = [], [Refusal(1, str(error), value[:200].decode(errors="replace"))]
        events += found
        place = record.offset << LINE_BITS
        places += range(place, place + len(found))
        if refusals or not found:
            letters += _letters(record, refusals or [Refusal(1, "the record's value is null or empty", "")], arrival)
    return events, places, letters


def _letters(record: ConsumerRecord, refusals: list[Refusal], arrival: float) -> list[DeadLetter]:
    if rest := refusals[LETTERS_PER_RECORD:]:
        summary = rest[0]._replace(cause=f"{rest[0].cause}; {len(rest) - 1:,} later lines were refused too")
        refusals = [*refusals[:LETTERS_PER_RECORD], summary]
    return [DeadLetter(arrival, record.topic, *refusal, record.partition, record.offset) for refusal in refusals]


class Intake:
    """Lasts for one assignment of partitions."""

    def __init__(self, link: Link, consumer: AIOKafkaConsumer, partitions: Sequence[int]) -> None:
        self._link, self._consumer = link, consumer
        self._partitions = [TopicPartition(link.cluster.actions, partition) for partition in partitions]
        self._journalled: dict[TopicPartition, int] = {}
        self._limit = ENTRY_EVENTS
        self._arrival = float("inf")  # of the oldest record that the next entry may hold

    async def run(self) -> None:
        await self._seek()
        await run_together(self._pump(), self._commit())

    async def _seek(self) -> None:
        """Resume from the marks in the journal. Unlike a group's offsets, they neither expire nor outlive the state."""
        await self._link.progress.reach_end()
        marks = self._link.progress.marks()
        self._ends = await self._link.progress.offsets.end_offsets(self._partitions)
        beginnings = await self._link.progress.offsets.beginning_offsets(self._partitions)
        for partition, beginning in beginnings.items():
            start = marks.get(partition.partition, 0) >> LINE_BITS
            where = f"{partition.topic} partition {partition.partition}"
            if start > self._ends[partition]:
                raise Expired(f"{where} ends at offset {self._ends[partition]}, but {start} records were read from it")
            if start < beginning:
                gap = f"records {start} to {beginning - 1} of {where} left Kafka's retention before they were read"
                if marks and not self._link.cluster.settings.skip_expired:
                    raise Expired(f"{gap}; to carry on without them, set kafka.skip_expired")
                log.log(logging.ERROR if marks else logging.WARNING, gap)
            self._consumer.seek(partition, max(start, beginning))
        self._merger = Merger({p.partition: marks.get(p.partition, 0) for p in self._partitions})

    async def _pump(self) -> None:
        moved, wait_ms = time.monotonic(), 0
        while True:
            await self._fetch(wait_ms)
            unread = [p.partition for p in self._partitions if await self._has_more(p)]
            if await self._append(unread if time.monotonic() - moved < PATIENCE else []):
                moved, wait_ms = time.monotonic(), 0
            else:
                moved, wait_ms = moved if unread else time.monotonic(), 200

    async def _has_more(self, partition: TopicPartition) -> bool:
        end = max(self._ends[partition], self._consumer.last_stable_offset(partition) or 0)
        return bool(await self._consumer.position(partition) < end)

    async def _fetch(self, wait_ms: int) -> None:
        hungry = [p for p in self._partitions if self._merger.waiting(p.partition) < FETCH_RECORDS]
        if not hungry:
            return
        fetched = await self._consumer.getmany(*hungry, timeout_ms=wait_ms, max_records=FETCH_RECORDS * 2)
        for partition in hungry:
            records = fetched.get(partition, ())
            events, places, letters = parse_records(records, time.time())
            if records:
                stamped = records[0].timestamp_type == _LOG_APPEND_TIME
                self._arrival = min(self._arrival, records[0].timestamp / 1000 if stamped else time.time())
            if letters:  # before the journal moves past their records, so that a crash cannot lose them
                self._link.service.note_refused(letters)
                await self._link.send_letters(letters)
            read = await self._consumer.position(partition)
            self._merger.add(partition.partition, events, places, read << LINE_BITS)

    async def _append(self, unread: list[int]) -> bool:
        """Journal what is ready, if anything. Appending strictly in order lets a mark stand for all before it."""
        while True:
            events, partitions, places, through = self._merger.peek(self._limit, unread)
            if not through:
                return False
            sources = Sources.pack(self._link.layout.actions_id, through, partitions, places)
            raw = entries.encode(Events(Batch.pack(events).to_bytes(), min(self._arrival, time.time()), sources))
            if len(raw) <= RECORD_BYTES or len(events) <= 1:
                break
            self._limit = len(events) // 2
        self._limit = min(ENTRY_EVENTS, self._limit + self._limit // 16 + 1)
        offset = await self._link.append(raw)
        self._merger.advance(through)
        if not any(self._merger.waiting(p.partition) for p in self._partitions) or unread:
            self._arrival = float("inf")
        self._journalled |= {
            TopicPartition(self._link.cluster.actions, p): at >> LINE_BITS for p, at in through.items()
        }
        await self._link.progress.reach(offset + 1 - ENTRIES_AHEAD)
        return True

    async def _commit(self) -> None:
        """Keep the group's offsets current, for the tools that watch a consumer's lag."""
        while True:
            await asyncio.sleep(COMMIT_INTERVAL)
            offsets, self._journalled = self._journalled, {}
            if offsets:
                with contextlib.suppress(KafkaError):
                    await self._consumer.commit(offsets)
