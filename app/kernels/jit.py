"""Compiling kernels, and running them on several cores.

Kernels are serial, release the GIL, and share out row ranges on a thread pool. Numba's own
`parallel=True` compiles ten times slower, and aborts when two threads call it at once.
Kernels check neither indices nor finiteness: their callers do.
"""

import hashlib
import os
import pickle
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.core.caching import IndexDataCacheFile
lazy from joblib import cpu_count  # unlike os.cpu_count, it knows a container's quota
lazy from threadpoolctl import threadpool_limits

# Numba's cache misses a change to a callee in another file, so the folder is named after a hash
# of the files that hold shared kernels.
_SHARED_SOURCE = b"".join(
    Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "simd.py", "solve.py")
)
CACHE_FOLDER = (
    Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("predilect"))
    / hashlib.sha256(_SHARED_SOURCE).hexdigest()[:16]
)

# A guess. Past this many rows, one fit keeps every core busy, and two would only take memory.
MAX_ROWS_SIDE_BY_SIDE = 20_000_000

_thread_limit: int | None = None


class _CheckedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """Numba's cache for one kernel, in which a damaged file counts as a missing one.

    Damaged machine code would crash the process, so it is stored under zlib's checksum.
    """

    def load(self, key: object) -> object:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            if compressed := super().load(key):
                saved_key, compiled = pickle.loads(zlib.decompress(compressed))
                return compiled if saved_key == key else None
        return None

    def save(self, key: object, compiled: object) -> None:
        with suppress(OSError):  # on a full disk, the next process compiles it again
            super().save(key, zlib.compress(self._dump((key, compiled)), 1))

    def _load_index(self) -> object:
        with suppress(Exception):
            return super()._load_index()
        return {}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    options = {"nogil": True, "fastmath": True, "cache": True, "error_model": "numpy"}
    usual_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_FOLDER)
    compiled = numba.njit(**options)(function)  # this reads the folder, and compiles nothing yet
    numba.config.CACHE_DIR = usual_folder
    compiled._cache._cache_file.__class__ = _CheckedCacheFile
    return cast(Function, compiled)


def limit_threads(count: int | None) -> None:
    """Sets the kernels' threads in this process. None: all that its quota allows.

    BLAS gets one. Its threads spin while they wait, and on a busy machine take five times as long.
    """
    import scipy.linalg  # noqa: F401 (a limit reaches only the libraries that are loaded)

    global _thread_limit
    _thread_limit = count
    threadpool_limits(1)


def thread_count() -> int:
    return _thread_limit or _usable_cores()


def in_parallel[Result](work: Callable[[Any], Result], tasks: Iterable[Any]) -> list[Result]:
    threads = thread_count()
    return list(_pool(threads).map(work, tasks) if threads > 1 else map(work, tasks))


@cache
def _usable_cores() -> int:
    return int(cpu_count())


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "kernel")
