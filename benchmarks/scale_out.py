"""Grow a group to three workers, freeze and kill them while events flow, then check that they all agree."""

import json
import random
import signal
import time
import uuid
from collections.abc import Sequence
from typing import Any

import click
import psutil

from benchmarks.harness import Broker, Deployment, Node, cpu_seconds, scratch, wait_for
from benchmarks.trials import Feeder, check_lists, check_state, simulated_lines, uninterrupted
from streams.kafka.cluster import partition_of

PARTITIONS = 6


def balanced(nodes: Sequence[Node]) -> None:
    """Wait until these workers share all partitions."""

    def shared() -> bool:
        shares = [node.health().get("partitions", []) for node in nodes]
        return all(shares) and sorted(part for share in shares for part in share) == list(range(PARTITIONS))

    wait_for(shared, f"{len(nodes)} workers to share the partitions", every=0.2)


def probe(deployment: Deployment) -> list[bytes]:
    """Have a new user of each partition act, and wait until each has a list."""
    users = {partition_of(user := uuid.uuid4().hex, PARTITIONS): user for _ in range(200)}.values()
    lines = [json.dumps({"type": "seen", "ts": 1e9, "user": user, "post": "p1"}).encode() for user in users]
    deployment.produce(lines)
    wait_for(lambda: deployment.held().keys() >= set(users), "a list for a new user of each partition", every=0.5)
    return lines


def _work(nodes: Sequence[Node], seconds: float) -> list[dict[str, Any]]:
    def totals(node: Node) -> tuple[int, float]:
        return node.health()["lists_sent"], cpu_seconds(psutil.Process(node.process.pid))

    before = [totals(node) for node in nodes]
    time.sleep(seconds)
    return [
        {"lists/s": round((lists - then[0]) / seconds), "cores": round((cpu - then[1]) / seconds, 2)}
        for then, (lists, cpu) in zip(before, map(totals, nodes), strict=True)
    ]


def trial(deployment: Deployment, rounds: int, rate: int, measure: float, **settings: object) -> dict[str, object]:
    chance, report, probes = random.Random(0), dict[str, object](), []
    nodes = [deployment.node(f"worker-{number}", kafka_partitions=PARTITIONS, **settings) for number in range(3)]
    lines = simulated_lines(2_000_000)
    nodes[0].start().wait_ready()
    with Feeder(lines, deployment.produce, rate) as feeder:
        for count in (1, 2, 3):
            if count > 1:
                nodes[count - 1].start()
            balanced(nodes[:count])
            probes += probe(deployment)
            if measure:
                report[f"{count} working"] = _work(nodes[:count], measure)
        for _ in range(rounds):
            frozen, killed, survivor = chance.sample(nodes, 3)
            frozen.process.send_signal(signal.SIGSTOP)
            killed.kill()
            balanced([survivor])
            probes += probe(deployment)
            frozen.process.send_signal(signal.SIGCONT)
            killed.start()
            balanced(nodes)
            probes += probe(deployment)
    expected = uninterrupted(feeder.sent + probes)
    for node in nodes:
        node.wait_ready(expected.events)
    report |= {"events": expected.events, "latest lists": check_lists(deployment, nodes, expected)}
    for node in nodes:
        assert node.stop() == 0, node.log[-4000:]
        check_state(deployment, node, expected)
    report["jobs trained by each"] = [node.log.count('"trained ') for node in nodes]
    return report


@click.command()
@click.option("--rounds", default=6, show_default=True, help="Each freezes one worker and kills another.")
@click.option("--rate", default=500, show_default=True, help="Events a second.")
def main(rounds: int, rate: int) -> None:
    """Run the trial on Apache Kafka, and print how the work was split."""
    with scratch() as folder, Broker(folder / "kafka") as broker, Deployment(folder, broker) as deployment:
        for name, value in trial(deployment, rounds, rate, measure=15, refresh_background_rate=100).items():
            print(f"{name}: {value}")
    print("counts, digests and lists are right")


if __name__ == "__main__":
    main()
