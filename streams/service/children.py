"""Child processes that are given one request, and that end with their parent."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from typing import BinaryIO, NamedTuple, TypeVar

import msgspec

T = TypeVar("T")
_SIZE_BYTES = 8
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Child(NamedTuple):
    process: asyncio.subprocess.Process
    input: asyncio.StreamWriter
    output: asyncio.StreamReader


@contextlib.asynccontextmanager
async def child(module: str, request: object, stderr: int | None = None) -> AsyncIterator[Child]:
    """Run a module that calls `read_request`. The request goes through a pipe, so it may hold secrets."""
    raw = msgspec.msgpack.encode(request)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=stderr,
        limit=1 << 24,
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # Ctrl-C is for the parent. A new session would do too, but Linux would then ignore the child's niceness.
        process_group=0,
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(len(raw).to_bytes(_SIZE_BYTES) + raw)
        yield Child(process, process.stdin, process.stdout)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


def read_request(kind: type[T]) -> tuple[T, BinaryIO]:
    """In the child: return the request, and the pipe to the parent. What a library prints goes to standard error."""
    size = int.from_bytes(sys.stdin.buffer.read(_SIZE_BYTES))
    if not size or len(raw := sys.stdin.buffer.read(size)) < size:
        sys.exit(1)  # the parent has died
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return msgspec.msgpack.decode(raw, type=kind), output


def follow_parent(on_byte: Callable[[], object] = lambda: None) -> None:
    """In the child: the parent keeps our input open while it lives, so its end, even by `kill -9`, leaves no orphan."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1):
            on_byte()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
