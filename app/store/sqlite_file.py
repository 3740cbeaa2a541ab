"""A SQLite database as files on disk, which someone may delete or replace under a running server.

An open connection does not notice either: it goes on writing to a file that no longer has a name.
"""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from app.data.errors import Unavailable

BUSY_MS = 2000
_OWNER_ONLY = 0o600
_LOCK_POLL_SECONDS = 0.001
_PRAGMAS = f"""
    PRAGMA busy_timeout = {BUSY_MS};
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = {64 * 2**20};
    PRAGMA cache_size = -{16 * 2**10};
"""


class Inodes(NamedTuple):
    """Which files have the database's name and its log's name. None where there is no file."""

    database: int | None
    log: int | None


class SqliteFile:
    def __init__(self, path: Path, lock_wait_seconds: float) -> None:
        self.path = path
        self._log_path = Path(f"{path}-wal")
        mode = path.stat().st_mode & 0o666 if path.exists() else _OWNER_ONLY
        self.write_lock = filelock.FileLock(
            f"{path}-lock", lock_wait_seconds, mode, poll_interval=_LOCK_POLL_SECONDS
        )
        # While one connection stays open, SQLite itself never deletes the write-ahead log.
        self._anchor: sqlite3.Connection | None = None
        self._in_use: Inodes | None = None

    def create(self) -> None:
        """Makes an empty file, if there is none. SQLite gives its other files the same mode."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self.path.touch(_OWNER_ONLY, exist_ok=False)

    def connect(self) -> sqlite3.Connection:
        """Fails where the file is missing, instead of making an empty one."""
        uri = f"{self.path.as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        connection.executescript(_PRAGMAS)
        return connection

    def watch(self) -> None:
        """Turns the write-ahead log on, and notes which files are in use from now on."""
        with self.write_lock:
            anchor = self.connect()
            anchor.executescript("PRAGMA journal_mode = WAL; SELECT 1 FROM sqlite_master")
            if self._anchor:
                self._anchor.close()
            self._anchor, self._in_use = anchor, self.inodes()

    def inodes(self) -> Inodes:
        return Inodes(_inode(self.path), _inode(self._log_path))

    def is_in_place(self) -> bool:
        return self._in_use is None or self._in_use == self.inodes()

    def follow_replacement(self, drop_connections: Callable[[], None]) -> None:
        """Takes up the file that has the name now, or says why it cannot."""
        if not self.path.exists():
            raise Unavailable(f"{self.path} was deleted. Restore it, or restart to begin anew.")
        with self.write_lock:
            old, new = self._in_use, self.inodes()
            if old is None or old == new:
                return
            if new.database == old.database:
                raise Unavailable(f"{self._log_path} was deleted. Stop with SIGTERM, and restart.")
            if not self.path.stat().st_size:
                raise Unavailable(f"{self.path} is empty. Restore it, or restart to begin anew.")
            if new.log == old.log:  # SQLite would apply the old file's log to the new file
                self._log_path.unlink()
                Path(f"{self.path}-shm").unlink(missing_ok=True)
            drop_connections()
            try:
                self.watch()
            except sqlite3.Error as error:  # it may still be half copied
                raise Unavailable(f"{self.path} was replaced, and fails: {error}.") from None

    def close(self) -> None:
        if self._anchor:
            self._anchor.close()
        self._anchor = self._in_use = None


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
