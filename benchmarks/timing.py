"""Timing a whole process, and making the files that it reads."""

import os
import subprocess
import sys
import time
from pathlib import Path

HINREC = (sys.executable, "-m", "streams")


def timed(work: str, *command: object) -> float:
    """Print the cost of a whole process, and return its seconds."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{work} failed")
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    print(f"{work:44} {wall:6.2f} s {cpu:6.2f} CPU s {usage.ru_maxrss / 1024:6.0f} MB peak", flush=True)
    return wall


def simulated(path: Path, events: int, *options: object) -> Path:
    """Write a simulated log from another process, since a child's peak memory starts from its parent's."""
    with path.open("wb") as file:
        subprocess.run([*HINREC, "simulate", "--events", str(events), *map(str, options)], stdout=file, check=True)
    return path
