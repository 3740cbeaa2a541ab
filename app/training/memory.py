"""How many rows a training can take before it runs out of memory.

Kubernetes and systemd kill the whole group of processes when it passes its limit, the server
included, so a trainer must stay below the limit instead of finding it.
"""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import psutil

from app.kernels.jit import MAX_ROWS_SIDE_BY_SIDE

# Fitted to the peaks of the default model on 1 and 10 million synthetic ratings, and raised by a
# tenth. Rows past the first 20 million cost less, since the two parts are then fitted in turn.
# Their figure leaves room: 100 million ratings peaked at 12 GB, where these rules allow 20.
_FIXED_BYTES, _BYTES_PER_USER, _BYTES_PER_ITEM = 800_000_000, 770, 2200
_BYTES_PER_CHARACTER = 12  # of items' text, with its words' index; a guess that allows for Chinese
_BYTES_PER_ROW, _BYTES_PER_LATER_ROW = 230, 140
MIN_ROWS = 50_000  # fewer would save little, since the libraries take most of the memory then
_MAX_ROWS = 2**31 - 1  # row numbers have 32 bits

# For cgroups v2 and v1: where they are mounted, the files of the limit and of the usage, and the
# lines of `memory.stat` that count the page cache, which the kernel frees before it kills.
_CGROUPS = {
    "": ("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def rows_that_fit(memory: int, users: int, items: int, characters: int = 0) -> int:
    def peak_bytes(rows: int) -> int:
        later_rows = max(rows - MAX_ROWS_SIDE_BY_SIDE, 0)
        for_rows = (rows - later_rows) * _BYTES_PER_ROW + later_rows * _BYTES_PER_LATER_ROW
        return (
            _FIXED_BYTES + for_rows + min(users, rows) * _BYTES_PER_USER + items * _BYTES_PER_ITEM
        )

    memory -= characters * _BYTES_PER_CHARACTER
    return max(bisect_right(range(1, _MAX_ROWS), memory, key=peak_bytes), MIN_ROWS)


def available_memory(root: Path = Path("/")) -> int:
    """Bytes that this process can grow to, on this machine and in each cgroup that it is in."""
    free = min([psutil.virtual_memory().available, *_free_in_cgroups(root)])
    return free + psutil.Process().memory_info().rss


def _free_in_cgroups(root: Path) -> Iterator[int]:
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        mount, limit_name, usage_name, cache_names = _CGROUPS[controller]
        own = Path(group.lstrip("/"))
        # A parent's limit holds too. A container sees its own group at the top of the mount.
        for level in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / mount / level
            limit = folder / limit_name
            if limit.exists() and limit.read_text().strip() != "max":
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cache = sum(int(stats.get(name, 0)) for name in cache_names)
                yield int(limit.read_text()) - int((folder / usage_name).read_text()) + cache
