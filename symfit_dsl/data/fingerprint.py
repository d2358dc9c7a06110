"""Checksums of a table's content, to detect a source that changes between passes.

Each row is hashed to 64 bits, by mixing in one column after another. The sum of the hashes modulo
2⁶⁴ depends neither on the order of the rows nor on how they are partitioned, but it does depend on
which values share a row. Weighting row i by 2i + 1 gives a second sum, which depends on the order.
"""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from symfit_dsl.arrays import Array
from symfit_dsl.data.column import LABELLED, Column
from symfit_dsl.data.table import Table

_BLOCK_ROWS = 1 << 13  # so that the hashes stay in the cache
_ROW_WEIGHTS = np.arange(1, 2 * _BLOCK_ROWS, 2, dtype=np.uint64)
_MULTIPLIER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_MISSING = np.float64("nan").view(np.uint64)  # a partition of only missing values is read as NaN


class Fingerprint(NamedTuple):
    row_count: int
    unordered_sum: int
    ordered_sum: int


def compute_fingerprint(table: Table, names: Sequence[str]) -> Fingerprint:
    columns = (table.column(name) for name in names)
    bit_patterns = [_encode_values(column) for column in columns if column.kind != "other"]
    unordered_sum = ordered_sum = 0
    for start in range(0, table.height, _BLOCK_ROWS):
        hashes = np.ones(min(_BLOCK_ROWS, table.height - start), dtype=np.uint64)
        for bits in bit_patterns:
            hashes += bits[start : start + _BLOCK_ROWS]
            hashes ^= hashes >> _SHIFT
            hashes *= _MULTIPLIER
        hashes ^= hashes >> _SHIFT  # or the sum would be linear in the last product
        block_sum = int(hashes.sum())
        unordered_sum += block_sum
        ordered_sum += int(hashes @ _ROW_WEIGHTS[: len(hashes)]) + 2 * start * block_sum
    return Fingerprint(table.height, unordered_sum % 2**64, ordered_sum % 2**64)


def compute_crc(columns: Iterable[Column]) -> int:
    """Return a cheaper checksum, for a source that always gives the same rows and codes."""
    crc = 0
    for column in columns:
        crc = zlib.crc32(np.ascontiguousarray(column.values).view(np.uint8).data, crc)
        crc = zlib.crc32(repr(column.levels).encode(), crc)
    return crc


def sum_fingerprints(fingerprints: Iterable[Fingerprint]) -> tuple[int, int]:
    """Return the row count and the unordered sum of the table that has these partitions."""
    row_counts, unordered_sums, _ = zip(*fingerprints, strict=True)
    return sum(row_counts), sum(unordered_sums) % 2**64


def _encode_values(column: Column) -> Array:
    """Return 64 bits for each row, which do not depend on the other rows or on the process."""
    if column.kind not in LABELLED:
        bits = column.values.view(np.uint64)
        return np.where(column.missing(), _MISSING, bits) if column.kind == "date" else bits
    digests = (hashlib.blake2b(repr(level).encode(), digest_size=8) for level in column.levels)
    level_bits = np.frombuffer(b"".join(digest.digest() for digest in digests), np.uint64)
    return np.append(level_bits, _MISSING).take(column.values)
