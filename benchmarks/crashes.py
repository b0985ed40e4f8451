"""Kill the service at random moments while events flow, then check that each counted exactly once."""

import random
import signal
import time
from collections import Counter
from collections.abc import Sequence

import click

from benchmarks.harness import PATIENCE, Broker, Deployment, Node, scratch, wait_for
from benchmarks.trials import Feeder, check_lists, check_state, simulated_lines, uninterrupted

MOMENTS = ("intake", "checkpoint", "start-up", "model swap", "intake", "recovery")
BUSY = {"service_checkpoint_interval": 0.5, "jobs_enabled": True, "jobs_first": 500, "jobs_longest_gap": 5000}


class Poster:
    """Posts each body once. When no answer comes, the next run's count tells whether the body was taken."""

    def __init__(self, node: Node) -> None:
        self._node, self._taken = node, 0

    def __call__(self, lines: list[bytes]) -> None:
        valid = len(lines) - 1
        while (answer := self._node.post(lines))[0] != 200:
            assert answer[0] == 0, answer
            events = wait_for(lambda: self._node.request("/health")[1], "the service to return")["events"]
            assert events in (self._taken, self._taken + valid), f"{self._taken} acknowledged, but {events} counted"
            if events > self._taken:
                break
        self._taken += valid


def _crash(node: Node, moment: str, chance: random.Random) -> None:
    if moment in ("intake", "start-up"):
        node.start()
        if moment == "intake":
            first = node.wait(lambda health: health["mode"] == "embedded" or health["partitions"], "intake")["events"]
            node.wait(lambda health: health["events"] > first, "events")
        time.sleep(chance.uniform(0, 1 if moment == "intake" else 2))
        node.kill()
    else:
        node.start(fault=moment).process.wait(PATIENCE)
    assert node.process.returncode == -signal.SIGKILL, node.log[-4000:]


def trial(deployment: Deployment, moments: Sequence[str], rate: int, seed: int = 0) -> dict[str, object]:
    chance, node = random.Random(seed), deployment.node("state", **BUSY)
    send = deployment.produce if deployment.broker else Poster(node)
    with Feeder(simulated_lines(2_000_000, seed), send, rate) as feeder:
        for moment in moments:
            _crash(node, moment, chance)
        node.environment["HINREC_JOBS_ENABLED"] = "false"  # so that the lists can settle
        node.start().wait_ready()
    expected = uninterrupted(feeder.sent)
    node.wait_ready(expected.events)
    report: dict[str, object] = {"kills": dict(Counter(moments)), "events": expected.events}
    if deployment.broker:
        report["latest lists"] = check_lists(deployment, [node], expected)
        assert node.stop() == 0
    else:
        node.kill()
    check_state(deployment, node, expected)
    return report


@click.command()
@click.option("--kills", default=50, show_default=True)
@click.option("--rate", default=1000, show_default=True, help="Events a second.")
@click.option("--seed", default=0)
def main(kills: int, rate: int, seed: int) -> None:
    """Run the trial on the embedded service, then on Apache Kafka."""
    moments = [MOMENTS[number % len(MOMENTS)] for number in range(kills)]
    random.Random(seed).shuffle(moments)
    with scratch() as folder, Deployment(folder) as deployment:
        print("embedded: count and digest are right after", trial(deployment, moments, rate, seed), flush=True)
    with scratch() as folder, Broker(folder / "kafka") as broker, Deployment(folder, broker) as deployment:
        print("Kafka: count, digest and lists are right after", trial(deployment, moments, rate, seed))


if __name__ == "__main__":
    main()
