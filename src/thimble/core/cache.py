"""Key-value caches. A key covers every input of its value, so a hit equals a recomputation."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path

from thimble.core.log import logger
from thimble.errors import ThimbleError

WRITE_CHUNK_SIZE = 256  # the most results that an interruption loses


class DiskCache:
    """Byte strings in a SQLite file, each with a CRC."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    def read(self, keys: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        """Yield the index and value of each key that is present."""
        with self._handle_errors(), closing(self._connect()) as database:
            for index, key in enumerate(keys):
                query = database.execute("SELECT value, crc FROM cache WHERE key = ?", [key])
                row = query.fetchone()
                if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]:
                    yield index, row[0]

    def write(self, values: dict[bytes, bytes]) -> None:
        rows = [(key, zlib.crc32(value), value) for key, value in values.items()]
        with self._handle_errors(), closing(self._connect()) as database, database:
            database.executemany("REPLACE INTO cache VALUES (?, ?, ?)", rows)

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=300)
        return database.executescript(
            "PRAGMA page_size = 16384; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS cache (key BLOB PRIMARY KEY, crc, value)"
        ).connection

    @contextmanager
    def _handle_errors(self) -> Iterator[None]:
        """Delete a corrupt file, whose remaining keys then count as misses."""
        try:
            yield
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise ThimbleError(
                    f"cannot use the cache {self.path}: {error}; check that its disk has free "
                    "space and is writable"
                ) from error
            logger.info(f"{self.path} is damaged, and will be rebuilt")
            self.path.unlink(missing_ok=True)


class MemoryCache:
    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}

    def read(self, keys: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        return ((index, self._values[key]) for index, key in enumerate(keys) if key in self._values)

    def write(self, values: dict[bytes, bytes]) -> None:
        self._values |= values


Cache = DiskCache | MemoryCache


def get_or_compute[Item, Result](
    cache: Cache | None,
    items: Sequence[Item],
    get_key: Callable[[Item], bytes],
    compute: Callable[[Sequence[Item]], Iterable[Result]],
    serialize: Callable[[Result], bytes | None],
    deserialize: Callable[[bytes], Result],
) -> Iterator[tuple[int, Result]]:
    """Yield the index and result of each item: first the cache hits, then the computed ones.

    `compute` is called once with the misses, and yields their results in order. A result that
    `serialize` maps to None is not stored.
    """
    if cache is None:
        yield from enumerate(compute(items))
        return
    keys, misses = list(map(get_key, items)), dict(enumerate(items))
    for index, value in cache.read(keys):
        del misses[index]
        yield index, deserialize(value)
    results = zip(misses, compute(list(misses.values())), strict=True)
    for chunk in batched(results, WRITE_CHUNK_SIZE, strict=False):
        cache.write({keys[index]: data for index, result in chunk if (data := serialize(result))})
        yield from chunk
