"""The worker's side of intake: where to resume, keeping it in step with the engine, and the group's offsets."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from streams.kafka.clients import Expired, Reconnect
from streams.kafka.intake import pump
from streams.kafka.intake.pump import Assignment, Report, Start
from streams.kafka.link import Link
from streams.service.children import child
from streams.service.entries import LINE_BITS
from streams.service.tasks import run_together

COMMIT_INTERVAL = 1.0

log = logging.getLogger(__name__)


class Intake:
    """Lasts for one assignment of partitions to `member`, the worker's consumer in the group."""

    def __init__(self, link: Link, member: AIOKafkaConsumer, partitions: Sequence[int]) -> None:
        self._link, self._member = link, member
        self._partitions = {number: TopicPartition(link.cluster.actions, number) for number in partitions}
        self._journalled: dict[TopicPartition, int] = {}

    async def run(self) -> None:
        await run_together(self._pump(await self._starts()), self._commit())

    async def _starts(self) -> dict[int, Start]:
        """Resume from the marks in the journal. Unlike a group's offsets, they neither expire nor outlive the state."""
        progress, partitions, starts = self._link.progress, list(self._partitions.values()), {}
        await progress.reach_end()
        marks = dict(progress.marks())
        ends = await progress.offsets.end_offsets(partitions)
        for partition, beginning in (await progress.offsets.beginning_offsets(partitions)).items():
            mark = marks.get(partition.partition, 0)
            offset, where = mark >> LINE_BITS, f"{partition.topic} partition {partition.partition}"
            if offset > ends[partition]:
                raise Expired(f"{where} ends at offset {ends[partition]}, but {offset} records were read from it")
            if offset < beginning:
                gap = f"records {offset} to {beginning - 1} of {where} left Kafka's retention before they were read"
                if marks and not self._link.cluster.settings.skip_expired:
                    raise Expired(f"{gap}; to carry on without them, set kafka.skip_expired")
                log.log(logging.ERROR if marks else logging.WARNING, gap)
            starts[partition.partition] = Start(mark, max(offset, beginning), ends[partition])
        return starts

    async def _pump(self, starts: dict[int, Start]) -> None:
        link, status = self._link, self._link.service.status
        async with child(pump.__name__, Assignment(link.service.settings, link.layout.actions_id, starts)) as intake:
            while (line := await intake.output.readline()).endswith(b"\n"):
                report = msgspec.json.decode(line, type=Report)
                status.refused += report.refused
                status.dead_letters.extend(report.letters)
                self._journalled |= {self._partitions[n]: place >> LINE_BITS for n, place in report.through.items()}
                await link.progress.reach(report.offset + 1)
                intake.input.write(b".")
            raise Reconnect(f"the intake process ended with status {await intake.process.wait()}")

    async def _commit(self) -> None:
        """Keep the group's offsets current, for the tools that watch a consumer's lag."""
        while True:
            await asyncio.sleep(COMMIT_INTERVAL)
            offsets, self._journalled = self._journalled, {}
            if offsets:
                with contextlib.suppress(KafkaError):
                    await self._member.commit(offsets)
