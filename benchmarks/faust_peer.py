"""The plain Faust agents that the Kafka benchmarks compare with: `python -m benchmarks.faust_peer KIND BROKER ...`."""

import asyncio
import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import faust

from benchmarks.harness import ROOT, Deployment, wait_for


@contextlib.contextmanager
def running(kind: str, deployment: Deployment, partitions: int) -> Iterator[Path]:
    """Run an agent on the deployment's actions, and yield the file where it notes each thousandth record's time."""
    report = deployment.folder / f"{kind}.times"
    arguments = [kind, deployment.servers, deployment.prefix, str(partitions), str(report)]
    with subprocess.Popen([sys.executable, "-m", __name__, *arguments], cwd=ROOT) as process:
        try:
            wait_for(report.exists, "the peer to start")
            yield report
        finally:
            process.kill()


async def _run(kind: str, broker: str, prefix: str, partitions: str, report: str) -> None:
    app = faust.App(
        f"{prefix}-{kind}",
        broker=f"kafka://{broker}",
        store="rocksdb://",
        datadir=f"{report}.data",
        topic_partitions=int(partitions),
        web_enabled=False,
        loop=asyncio.get_running_loop(),
    )
    actions = app.topic(f"{prefix}.actions", key_serializer="raw", value_serializer="json")
    echoes = app.topic(f"{prefix}.echoes", key_serializer="raw", value_serializer="json")

    async def count(stream: faust.StreamT) -> None:
        with open(report, "a", buffering=1) as times:
            async for number, event in stream.enumerate():
                table[event["post"]] += 1
                if number % 1000 == 0:
                    print(time.monotonic(), time.process_time(), file=times)

    async def echo(stream: faust.StreamT) -> None:
        async for event in stream:
            await echoes.send(key=event["user"].encode(), value=event)

    if kind == "table":
        table = app.Table("counts", default=int, options={"driver": "rocksdict"})
    app.agent(actions)(count if kind == "table" else echo)
    await app.start()
    Path(report).touch()
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.run(_run(*sys.argv[1:]))
