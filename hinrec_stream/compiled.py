"""How hot loops are compiled, and where the result is cached."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


@functools.cache
def _stamp(module_name: str) -> str:
    """Hash a module's source with that of the modules whose kernels and constants it may have compiled in."""
    module = sys.modules[module_name]
    source = Path(str(module.__file__)).read_text(encoding="utf-8")
    digest = hashlib.sha256(source.encode())
    for name in sorted(_imported_modules(source, module)):
        digest.update(_stamp(name).encode())
    return digest.hexdigest()


def _imported_modules(source: str, module: ModuleType) -> set[str]:
    named = {line.split()[1] for line in source.splitlines() if line.startswith(f"from {__package__}.")}
    named |= {value.__name__ for value in vars(module).values() if isinstance(value, ModuleType)}
    return {name for name in named if name.startswith(f"{__package__}.") and name != module.__name__}


class _Cache(FunctionCache):
    """numba's cache notices edits only to a function's own file, and would run stale callees after an upgrade."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(function.__module__)


def _compile(function: F, **options: Any) -> F:
    dispatcher: Any = numba.njit(function, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
            dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile a loop that allocates nothing. Without reference counts it compiles and runs much faster."""
    return _compile(function, _nrt=False, nogil=True)


def inner(function: F) -> F:
    """Compile a helper that only other kernels call, and that is folded into them."""
    return cast(
        F,
        numba.njit(
            function,
            fastmath=_FAST_MATH,
            error_model="numpy",
            no_cfunc_wrapper=True,
            no_cpython_wrapper=True,
            forceinline=True,
            _nrt=False,
        ),
    )


def allocating_kernel(function: F) -> F:
    """Compile a loop that creates arrays."""
    return _compile(function, nogil=True)
