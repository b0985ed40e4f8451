"""From Kafka to checkpointed state, one engagement to a record, beside a Faust agent that updates a RocksDB Table."""

import asyncio
import contextlib
import time

import click
import msgspec
import psutil
from aiokafka import AIOKafkaProducer

from benchmarks import faust_peer
from benchmarks.harness import Broker, Deployment, cpu_seconds, family, scratch, wait_for
from hinrec_stream.simulation import simulate_chunks
from streams.kafka.cluster import Cluster, partition_of
from streams.kafka.topics import ensure_topics
from streams.settings import Kafka

PARTITIONS = 8


async def fill(deployment: Deployment, events: int, seed: int) -> None:
    async with AIOKafkaProducer(bootstrap_servers=deployment.servers, max_batch_size=1 << 18) as producer:
        for chunk in simulate_chunks(events, seed, engagements_only=True):
            batches = [producer.create_batch() for _ in range(PARTITIONS)]
            for event in chunk:
                partition = partition_of(event["user"], PARTITIONS)
                record = {"key": event["user"].encode(), "value": msgspec.json.encode(event), "timestamp": None}
                while batches[partition].append(**record) is None:
                    await producer.send_batch(batches[partition], f"{deployment.prefix}.actions", partition=partition)
                    batches[partition] = producer.create_batch()
            for partition, batch in enumerate(batches):
                await producer.send_batch(batch, f"{deployment.prefix}.actions", partition=partition)


def time_product(deployment: Deployment, events: int) -> tuple[float, float, int]:
    """Return records a second and a CPU second, from taking the partitions to the last checkpoint; and peak bytes."""
    node = deployment.node().start()
    process = psutil.Process(node.process.pid)
    first = node.wait(lambda health: health["partitions"], "the partitions")["events"]
    began, cpu = time.monotonic(), cpu_seconds(process)
    memory = 0
    while node.health()["events"] < events:
        with contextlib.suppress(psutil.NoSuchProcess):
            memory = max(memory, sum(part.memory_info().rss for part in family(process)))
        time.sleep(0.1)
    node.process.terminate()
    while "checkpointed" not in node.log:
        used = cpu_seconds(process)
        time.sleep(0.02)
    elapsed = time.monotonic() - began
    assert node.process.wait() == 0 and f"with {events:,} events checkpointed" in node.log
    return (events - first) / elapsed, (events - first) / (used - cpu), memory


def time_restart(deployment: Deployment) -> float:
    """Return the seconds from starting the worker again to its first list."""
    began, node = time.monotonic(), deployment.node().start()
    wait_for(lambda: node.request("/recommendations/u1")[0] == 200, "a list")
    node.kill()
    return time.monotonic() - began


def time_peer(deployment: Deployment, thousands: int) -> tuple[float, float]:
    with faust_peer.running("table", deployment, PARTITIONS) as report:
        wait_for(lambda: report.read_text().count("\n") > thousands + 1, "the peer's records", every=0.5)
        first, *_, last = ([*map(float, line.split())] for line in report.read_text().splitlines()[1 : thousands + 2])
    return 1000 * thousands / (last[0] - first[0]), 1000 * thousands / (last[1] - first[1])


@click.command()
@click.option("--events", default=3_000_000, show_default=True)
@click.option("--seed", default=0)
def main(events: int, seed: int) -> None:
    """Time both on the same records, with default settings."""
    with scratch() as folder, Broker(folder / "kafka") as broker, Deployment(folder, broker) as deployment:
        ensure_topics(Cluster(Kafka(broker=broker.address, prefix=deployment.prefix, partitions=PARTITIONS)))
        asyncio.run(fill(deployment, events, seed))
        ours, ours_cpu, memory = time_product(deployment, events)
        print(f"hinrec run --broker   {ours:10,.0f} records/s {ours_cpu:10,.0f} a CPU second   {memory / 1e6:,.0f} MB")
        print(f"  restart to a list   {time_restart(deployment):10.1f} s")
        theirs, theirs_cpu = time_peer(deployment, min(40, events // 2000))
        print(f"Faust, RocksDB Table  {theirs:10,.0f} records/s {theirs_cpu:10,.0f} a CPU second")
        print(f"ratio                 {ours / theirs:10.1f}           {ours_cpu / theirs_cpu:10.1f}   (target 50)")


if __name__ == "__main__":
    main()
