"""Giving back the memory of tables that were once large."""

import sys
from typing import Any

# A full table takes 30 to 130 bytes for each entry, apart from its keys and values.
MAX_BYTES_PER_ENTRY = 400
SMALL_BYTES = 4096


def shrink(*tables: dict[Any, Any] | set[Any]) -> None:
    """Python keeps a table at its largest size when entries are removed. Order is kept."""
    for table in tables:
        if sys.getsizeof(table) > SMALL_BYTES + MAX_BYTES_PER_ENTRY * len(table):
            kept: Any = table.copy()
            table.clear()
            table.update(kept)
