"""Compiler options, set once, and a cache of machine code that mixed processors can share safely."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from platformdirs import user_cache_path

# No fastmath: the source alone fixes the order of operations, and so the bits.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": True}
# For code that makes no arrays. Counting references to them took a quarter of a Gaussian step, and would
# leak them when a user's gradient raises.
UNCOUNTED = OPTIONS | {"_nrt": False}


def processor() -> str:
    """The kind of processor that code is compiled for."""
    return str(numba.config.CPU_NAME or llvm.get_host_cpu_name())


def _features() -> str:
    return str(numba.config.CPU_FEATURES or llvm.get_host_cpu_features().flatten())


FEW_REGISTERS = "+avx512f" not in _features()
"""Whether a long formula on `Lanes` outgrows the vector registers, and so runs faster as several passes."""
HAS_AVX2 = "+avx2" in _features()


@cache
def _cache_folder() -> str:
    """One folder for each processor and state of the kernels.

    Numba numbers its cache files without a lock, so two processors that share a folder can swap their
    code. It also misses edits to a function that is inlined from another file.
    """
    digest = hashlib.sha256(f"{numba.__version__} {_features()}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("ubusweep"))
    return str(root / f"{processor()}-{digest.hexdigest()[:16]}")


@contextmanager
def _own_cache() -> Iterator[None]:
    """Numba reads this setting when a function is decorated, so users' own functions are unaffected."""
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()
    try:
        yield
    finally:
        numba.config.CACHE_DIR = previous


def kernel(function: Callable[..., Any], options: dict[str, Any] = OPTIONS, nogil: bool = True) -> Any:
    """Compile on first use, cache on disk, and run without the GIL. Call it with one set of types."""
    with _own_cache():
        return numba.njit(nogil=nogil, cache=True, **options)(function)


def inline(function: Callable[..., Any], options: dict[str, Any] = OPTIONS) -> Any:
    """A piece of a kernel, compiled into its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)


uncounted_kernel, uncounted_inline = (partial(each, options=UNCOUNTED) for each in (kernel, inline))
