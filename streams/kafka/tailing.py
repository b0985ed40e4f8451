"""Reading the recommendations topic."""

import contextlib
import logging
import time
from collections.abc import Iterator

from kafka import KafkaConsumer, TopicPartition

from streams.kafka.cluster import Cluster, partition_of

log = logging.getLogger(__name__)


def follow_lists(
    cluster: Cluster, user: str | None, from_beginning: bool, follow: bool
) -> Iterator[tuple[bytes, bytes | None]]:
    """Yield the key and value of each list or tombstone."""
    topic = cluster.recommendations
    options = cluster.blocking_options | {"allow_auto_create_topics": False, "auto_offset_reset": "earliest"}
    with cluster.plain_errors(), contextlib.closing(KafkaConsumer(**options)) as consumer:
        if topic not in consumer.topics():
            log.warning("the topic %s does not exist yet: `hinrec run --broker` creates it", topic)
            while follow and topic not in consumer.topics():
                time.sleep(0.5)
            from_beginning = True
        numbers = sorted(consumer.partitions_for_topic(topic) or ())
        if not numbers:
            return
        partitions = [TopicPartition(topic, n) for n in ([partition_of(user, len(numbers))] if user else numbers)]
        consumer.assign(partitions)
        ends = consumer.end_offsets(partitions)
        for partition, offset in (consumer.beginning_offsets(partitions) if from_beginning else ends).items():
            consumer.seek(partition, offset)
        while follow or any(consumer.position(partition) < end for partition, end in ends.items()):
            for records in consumer.poll(timeout_ms=500).values():
                for record in records:
                    if user is None or record.key == user.encode():
                        yield record.key or b"", record.value
