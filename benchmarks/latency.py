"""From an action sent to its user's list read back from Kafka, with a job training, beside an echoing Faust agent."""

import asyncio
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import click
import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks import faust_peer
from benchmarks.harness import Broker, Deployment, Node, scratch
from hinrec_stream.simulation import simulate

PARTITIONS = 8
PROBE_EVERY = 20  # events
WARM_UP = 3.0
Event = dict[str, Any]


async def measure(
    deployment: Deployment, topic: str, events: Iterator[Event], probes: Iterator[Event], rate: int, seconds: float
) -> np.ndarray:
    """Send at a steady rate, and return each probe's time from when it was due until its answer came; inf if none did.

    A probe hides a post of its user's list, so an answer must come, and is known by lacking that post.
    """
    waiting: dict[bytes, tuple[float, bytes]] = {}
    delays: list[float] = []

    async def read(consumer: AIOKafkaConsumer) -> None:
        while True:
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record in records:
                    if (probe := waiting.get(record.key)) and (topic == "echoes") == (probe[1] in record.value):
                        delays.append(time.monotonic() - waiting.pop(record.key)[0])

    async with (
        AIOKafkaProducer(bootstrap_servers=deployment.servers, acks="all") as producer,
        AIOKafkaConsumer(f"{deployment.prefix}.{topic}", bootstrap_servers=deployment.servers) as consumer,
    ):
        reading, began = asyncio.create_task(read(consumer)), time.monotonic()
        for number in range(int((WARM_UP + seconds) * rate)):
            due = began + number / rate
            if due > time.monotonic():
                await asyncio.sleep(due - time.monotonic() + 0.002)
            is_probe = number % PROBE_EVERY == 0 and number > WARM_UP * rate
            event = next(probes if is_probe else events)
            if is_probe:
                waiting[event["user"].encode()] = (due, msgspec.json.encode(event["post"]))
            await producer.send(f"{deployment.prefix}.actions", msgspec.json.encode(event), event["user"].encode())
        deadline = time.monotonic() + 20
        while waiting and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        reading.cancel()
    return np.array(delays + [np.inf] * len(waiting))


async def _sampling(node: Node, work: Callable[[], Any]) -> tuple[np.ndarray, float]:
    """Return the work's result, and the share of the time in which a job was training."""
    task, training = asyncio.create_task(work()), []
    while not task.done():
        training.append(bool((await asyncio.to_thread(node.health))["training"]))
        await asyncio.wait([task], timeout=0.5)
    return task.result(), float(np.mean(training))


def _hides(deployment: Deployment, node: Node, history: list[Event], count: int) -> list[Event]:
    """Give as many users a short history of their own, and return an event for each that hides their first post."""
    likes = [event for event in history[-40 * count :] if event["type"] in ("like", "click")][-5 * count :]
    lines = [msgspec.json.encode(like | {"user": f"probe{n % count}", "id": None}) for n, like in enumerate(likes)]
    assert node.post(lines)[0] == 200
    node.wait(lambda health: health["ready"] and not health["pending_refreshes"], "the first lists")
    users = [f"probe{number}" for number in range(count)]
    return [{"type": "hide", "ts": history[-1]["ts"], "user": user, "post": node.posts_for(user)[0]} for user in users]


def _report(name: str, delays: np.ndarray) -> float:
    median, p99 = np.quantile(delays, [0.5, 0.99], method="higher") * 1000
    print(f"{name:22} p50 {median:6.0f} ms   p99 {p99:6.0f} ms   of {len(delays):,} probes")
    return float(p99)


@click.command()
@click.option("--history", default=200_000, show_default=True, help="Events sent beforehand.")
@click.option("--rate", default=1000, show_default=True, help="Events a second.")
@click.option("--seconds", default=30.0, show_default=True)
def main(history: int, rate: int, seconds: float) -> None:
    """Time both under the same stream. Jobs are made to fall due often, so that one is always training."""
    stream = simulate(history + int((WARM_UP + seconds) * rate))
    past, live = list(islice(stream, history)), list(stream)
    with scratch() as folder, Broker(folder / "kafka") as broker:
        with Deployment(folder, broker, jobs_longest_gap=2 * rate) as deployment:
            node = deployment.node().start()
            node.wait_ready()
            sent = deployment.hinrec("send", "-", stdin=msgspec.json.Encoder().encode_lines(past))
            assert sent.returncode == 0, sent.stderr
            node.wait(lambda health: health["ready"] and not health["lag"] and health["lists_sent"], "the history")
            hides = _hides(deployment, node, past, int(seconds * rate) // PROBE_EVERY)
            work = lambda: measure(deployment, "recommendations", iter(live), iter(hides), rate, seconds)  # noqa: E731
            delays, training = asyncio.run(_sampling(node, work))
            ours = _report("hinrec run --broker", delays)
            print(f"{'':22} a job was training {training:.0%} of the time")
        with Deployment(folder, broker) as deployment:
            with deployment.admin() as admin:
                names = [f"{deployment.prefix}.{name}" for name in ("actions", "echoes")]
                admin.create_topics(names, wait_for_metadata=True)
            with faust_peer.running("echo", deployment, PARTITIONS):
                delays = asyncio.run(measure(deployment, "echoes", iter(live), iter(hides), rate, seconds))
            theirs = _report("Faust agent, echoing", delays)
    print(f"p99 ratio {ours / theirs:.1f}   (target: p99 under 250 ms)")


if __name__ == "__main__":
    main()
