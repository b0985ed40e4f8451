"""Sharing the work through the consumer group of the actions topic."""

import asyncio
import logging
from collections.abc import Collection

from aiokafka import ConsumerRebalanceListener, TopicPartition

from streams.kafka import clients
from streams.kafka.intake.process import Intake
from streams.kafka.link import Link
from streams.kafka.publisher import Publisher
from streams.service.tasks import run_together

SESSION_TIMEOUT_MS = 6000  # the least that a broker allows by default

log = logging.getLogger(__name__)


class Member(ConsumerRebalanceListener):
    """Runs intake and lists for the partitions that the group assigns. Partition 0 brings the group's duties too."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._share: asyncio.Task[None] | None = None
        self._duties: asyncio.Task[None] | None = None
        self._failures: asyncio.Queue[BaseException] = asyncio.Queue()
        self._leaving = False

    async def run(self) -> None:
        cluster = self._link.cluster
        async with clients.consumer(
            cluster,
            group_id=f"{cluster.settings.prefix}.intake",
            session_timeout_ms=SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=500,
            auto_offset_reset="latest",
        ) as self._consumer:
            self._consumer.subscribe([cluster.actions], listener=self)
            try:
                await run_together(self._poll(), self._raise_failure())
            finally:
                self._leaving = True
                await _end(self._share, self._duties)

    async def _poll(self) -> None:
        """This consumer fetches nothing, since intake has its own, but the group drops one that does not poll."""
        while True:
            await self._consumer.getmany(timeout_ms=1000)

    async def _raise_failure(self) -> None:
        raise await self._failures.get()

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._link.service.status.partitions = ()
        await _end(self._share)

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        partitions = sorted(partition.partition for partition in assigned)
        self._consumer.pause(*assigned)
        if 0 not in partitions:  # otherwise a job in training carries on through the rebalance
            await _end(self._duties)
        if self._leaving:
            return
        log.info("holding partitions %s of %s", partitions, self._link.cluster.actions)
        self._link.service.status.partitions = tuple(partitions)
        self._share = asyncio.create_task(self._work(partitions))
        self._share.add_done_callback(self._check)
        if 0 in partitions and (self._duties is None or self._duties.done()):
            self._duties = asyncio.create_task(self._lead())
            self._duties.add_done_callback(self._check)

    async def _work(self, partitions: list[int]) -> None:
        if max(partitions, default=0) >= self._link.layout.action_partitions:
            raise clients.Reconnect("the actions topic has gained partitions")
        if not partitions:  # more workers than partitions: this one only answers over HTTP
            return
        await run_together(
            Intake(self._link, self._consumer, partitions).run(), Publisher(self._link, partitions).run()
        )

    async def _lead(self) -> None:
        await self._link.progress.reach_end()  # the former leader may have finished the job that looks due
        await self._link.service.duties()

    def _check(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._failures.put_nowait(error)


async def _end(*tasks: asyncio.Task[None] | None) -> None:
    if running := [task for task in tasks if task and task.cancel()]:
        await asyncio.wait(running)
