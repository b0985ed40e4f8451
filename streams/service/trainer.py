"""Training in a child process, so that neither its CPU time, its memory nor its crash touches the stream."""

import asyncio
import contextlib
import os
import sys
import threading

import msgspec

from hinrec_stream.errors import HinrecError
from hinrec_stream.settings import Settings
from streams.service.tensors import from_bytes, to_bytes

_SIZE_BYTES = 8
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class TrainingFailed(HinrecError):
    """A job that raised, was killed or ran out of time."""


async def train_apart(job: str, snapshot: bytes, settings: Settings, timeout: float) -> bytes:
    """Return the serialised model that a child process trains on a serialised snapshot."""
    engine_settings = {name: getattr(settings, name) for name in Settings.__struct_fields__}
    request = msgspec.msgpack.encode((engine_settings, snapshot))
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, job),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the parent, which would otherwise report a failed job
    )
    assert child.stdin and child.stdout and child.stderr
    try:
        async with asyncio.timeout(timeout):
            child.stdin.write(len(request).to_bytes(_SIZE_BYTES) + request)
            model, errors, status = await asyncio.gather(child.stdout.read(), child.stderr.read(), child.wait())
    except TimeoutError:
        raise TrainingFailed(f"training took more than {timeout:g} seconds") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if status < 0:
        raise TrainingFailed(f"the training process was killed by signal {-status}")
    if status:
        raise TrainingFailed(errors.decode(errors="replace").strip().rpartition("\n")[2][:300])
    return model


def _leave_with_parent() -> None:
    """The parent keeps our input open while it lives, so its end, even by `kill -9`, leaves no orphan."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(job: str) -> None:
    os.nice(10)
    request = sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(_SIZE_BYTES)))
    settings, snapshot = msgspec.msgpack.decode(request, type=tuple[Settings, bytes])
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as result:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not end up in the model
        from hinrec_stream.jobs.training import train

        result.write(to_bytes(train(job, from_bytes(snapshot), settings)))


if __name__ == "__main__":
    _main(sys.argv[1])
