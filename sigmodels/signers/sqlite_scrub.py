"""Overwrite the unallocated space of an SQLite file, while other connections use it.

`secure_delete` zeroes deleted cells and freed pages. It misses the stale copies of cells that
rebalancing leaves between a B-tree page's cell pointer array and its cell content area
(https://www.sqlite.org/fileformat2.html, section 1.6). `VACUUM` removes those too, but locks the
database while it rewrites the whole file.

Run this file as a process of its own, with the database's path as the argument: closing a file
descriptor releases every POSIX lock that SQLite holds on that file in the same process.
"""

import os
import sqlite3
import struct
import sys
import time

CHUNK_BYTES = 16 << 20
"""The bytes that are scrubbed under one write lock."""
PAGE_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
"""By the first byte of a B-tree page, which is its type."""
MAX_PAGE_COUNT = 1 << 25
"""Overflow and freelist pages start with a page number. Below this, its first byte is 0 or 1."""


def find_unallocated_range(page: bytes) -> range:
    """Return the offsets of the unallocated bytes in `page`. Only a B-tree page has any."""
    page_type, _, cell_count, content_start = struct.unpack_from(">BHHH", page)
    if page_type not in PAGE_HEADER_BYTES:
        return range(0)
    return range(PAGE_HEADER_BYTES[page_type] + 2 * cell_count, content_start or 1 << 16)


def scrub_pages(descriptor: int, page_indices: range, page_size: int) -> bool:
    """Zero the unallocated bytes of the given pages, and return whether any changed."""
    changed = False
    for page_index in page_indices:
        page = os.pread(descriptor, page_size, page_index * page_size)
        unallocated = find_unallocated_range(page)
        if page.count(0, unallocated.start, unallocated.stop) < len(unallocated):
            offset = page_index * page_size + unallocated.start
            os.pwrite(descriptor, bytes(len(unallocated)), offset)
            changed = True
    return changed


def scrub_database(path: str) -> None:
    """Scrub every page, then reset `user_version`, the count of erasures that need a scrub."""
    connection = sqlite3.connect(path, timeout=60, isolation_level=None)
    descriptor = os.open(path, os.O_RDWR)

    def read_pragma(name: str) -> int:
        return connection.execute(f"PRAGMA {name}").fetchone()[0]

    erasure_count = read_pragma("user_version")
    # Inkproof sets neither mode. In both, the file has pages that this module cannot interpret.
    is_wal = connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
    if is_wal or read_pragma("auto_vacuum") or read_pragma("page_count") >= MAX_PAGE_COUNT:
        connection.executescript("VACUUM; PRAGMA user_version = 0; PRAGMA wal_checkpoint(TRUNCATE)")
        return
    # Only the file header is written through SQLite, so a full disk needs no journal file.
    connection.execute("PRAGMA journal_mode = MEMORY")
    page_size = read_pragma("page_size")
    start = 1  # The first page holds only the file header and the schema.
    is_finished = False
    while not is_finished:
        connection.execute("BEGIN IMMEDIATE")
        lock_time = time.monotonic()
        page_count = read_pragma("page_count")
        stop = min(start + CHUNK_BYTES // page_size, page_count)
        is_finished = stop == page_count
        changed = scrub_pages(descriptor, range(start, stop), page_size)
        current_count = read_pragma("user_version")
        if is_finished and current_count == erasure_count:
            current_count = 0
        if changed or is_finished:
            # The commit syncs the file, and makes other connections drop their cached pages.
            connection.execute(f"PRAGMA user_version = {current_count}")
        connection.execute("COMMIT")
        if not is_finished:
            time.sleep(time.monotonic() - lock_time)  # Waiting writers poll for the lock.
        start = stop


if __name__ == "__main__":
    scrub_database(sys.argv[1])
