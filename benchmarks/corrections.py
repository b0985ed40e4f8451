"""How long a deleted post stays on the recommendations topic when it is in every active user's list."""

import time
from itertools import cycle

import click
import msgspec
import psutil

from benchmarks.harness import Broker, Deployment, cpu_seconds, scratch
from benchmarks.trials import line
from hinrec_stream.simulation import simulate


@click.command()
@click.option("--users", default=50_000, show_default=True)
def main(users: int) -> None:
    """Time one worker with default settings, but no background refreshes or jobs, so that lists can be counted."""
    history = list(simulate(2 * users, users=users))
    now, liked = history[-1]["ts"], cycle([event["post"] for event in history[-2000:] if event["type"] == "like"])
    lines = [*map(msgspec.json.encode, history), line("post", "star", now, post="everywhere")]
    lines += [line("like", f"fan{number}", now, post="everywhere") for number in range(users)]
    for reader in (f"r{number}" for number in range(users)):  # they act last, so they are the active users
        lines += [line("like", reader, now + 1, post=next(liked)), line("follow", reader, now + 1, target="star")]
    with (
        scratch() as folder,
        Broker(folder / "kafka") as broker,
        Deployment(folder, broker, refresh_background_rate=0, jobs_enabled=False) as deployment,
    ):
        assert deployment.hinrec("send", "-", stdin=b"\n".join(lines)).returncode == 0
        node = deployment.node().start()
        before = node.wait(lambda health: health["lists_sent"] and not health["pending_refreshes"], "the first lists")
        holders = sum("everywhere" in posts for posts in deployment.held().values())
        process = psutil.Process(node.process.pid)
        began, cpu = time.monotonic(), cpu_seconds(process)
        assert node.post([line("delete_post", "star", now, post="everywhere")])[0] == 200
        assert "everywhere" not in node.posts_for("r0")
        answered = time.monotonic() - began
        node.wait(lambda health: health["lists_sent"] >= before["lists_sent"] + holders, "the corrections")
        elapsed, cpu = time.monotonic() - began, cpu_seconds(process) - cpu
        time.sleep(1)
        assert not any("everywhere" in posts for posts in deployment.held().values())
    print(f"gone over HTTP after {answered * 1000:.0f} ms")
    print(f"gone from {holders:,} lists on the topic after {elapsed:.1f} s ({cpu:.1f} CPU seconds)")


if __name__ == "__main__":
    main()
