"""Creating the topics, and learning their identities."""

import contextlib
import logging
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from streams.kafka.cluster import Cluster
from streams.service.payloads import MAX_PAYLOAD

DAY_MS = 86_400_000

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    actions_id: str
    journal_id: str
    action_partitions: int
    list_partitions: int


def _wanted(cluster: Cluster) -> dict[str, dict[str, Any]]:
    settings = cluster.settings
    retention = int(settings.retention_days * DAY_MS)
    # With the broker's timestamps, a producer that dates its records in the past cannot expire them unread.
    expiring = {
        "cleanup.policy": "delete",
        "retention.ms": retention,
        "retention.bytes": -1,
        "segment.ms": DAY_MS,
        "message.timestamp.type": "LogAppendTime",
    }
    # Only closed segments are compacted, and a worker reads its partitions whole when it takes them on.
    compacted = {
        "cleanup.policy": "compact",
        "segment.bytes": 16 << 20,
        "segment.ms": DAY_MS // 24,
        "max.compaction.lag.ms": DAY_MS,
        "delete.retention.ms": DAY_MS,
    }
    shapes: dict[str, tuple[int, dict[str, Any]]] = {
        cluster.actions: (settings.partitions, expiring | {"max.message.bytes": MAX_PAYLOAD}),
        cluster.journal: (1, expiring),
        cluster.models: (1, expiring | {"retention.ms": retention + 2 * DAY_MS}),  # outlives the entry that names it
        cluster.recommendations: (settings.partitions, compacted),
        cluster.trending: (1, compacted),
        cluster.dead_letters: (1, expiring),
    }
    return {
        name: {
            "num_partitions": partitions,
            "replication_factor": settings.replicas or -1,
            "configs": {key: str(value) for key, value in configs.items()},
        }
        for name, (partitions, configs) in shapes.items()
    }


def _describe(admin: KafkaAdminClient, names: list[str]) -> dict[str, dict[str, Any]]:
    missing = errors.UnknownTopicOrPartitionError.errno
    return {topic["name"]: topic for topic in admin.describe_topics(names) if topic["error_code"] != missing}


def _ensure(admin: KafkaAdminClient, wanted: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    found = _describe(admin, list(wanted))
    for topic in found.values():
        if (error := errors.for_code(topic["error_code"])) is not errors.NoError:
            raise error(topic["name"])
    if len(found) == len(wanted):
        return found
    for name in wanted.keys() - found.keys():
        with contextlib.suppress(errors.TopicAlreadyExistsError):  # another worker was quicker
            admin.create_topics({name: wanted[name]})
    admin.wait_for_topics(list(wanted))
    return _describe(admin, list(wanted))


def _compact(admin: KafkaAdminClient, name: str, configs: dict[str, str]) -> None:
    """A consumer that starts first has the broker create the topic with its defaults, under which lists expire."""
    try:
        found = admin.describe_configs([ConfigResource("TOPIC", name, ["cleanup.policy"])], config_filter="all")
        if "compact" not in found["topic"][name]["cleanup.policy"]["value"]:
            log.warning("the topic %s was not compacted; turning compaction on", name)
            admin.alter_configs([ConfigResource("TOPIC", name, configs)])
    except (errors.BrokerResponseError, KeyError) as error:
        log.warning("cannot make sure that the topic %s is compacted: %r", name, error)


def ensure_actions(cluster: Cluster) -> int:
    """Create the actions topic if it is missing, and return its number of partitions."""
    with contextlib.closing(KafkaAdminClient(**cluster.blocking_options)) as admin:
        found = _ensure(admin, {cluster.actions: _wanted(cluster)[cluster.actions]})
    return len(found[cluster.actions]["partitions"])


def ensure_topics(cluster: Cluster) -> Layout:
    """Create whichever topics are missing."""
    wanted = _wanted(cluster)
    with contextlib.closing(KafkaAdminClient(**cluster.blocking_options)) as admin:
        found = _ensure(admin, wanted)
        for name in (cluster.recommendations, cluster.trending):
            _compact(admin, name, wanted[name]["configs"])
    actions, journal, lists = (found[name] for name in (cluster.actions, cluster.journal, cluster.recommendations))
    return Layout(
        str(actions["topic_id"]), str(journal["topic_id"]), len(actions["partitions"]), len(lists["partitions"])
    )
