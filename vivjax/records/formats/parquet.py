"""Parquet files. Long ones are read in batches, however large their row groups are."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vivjax.records import limits
from vivjax.records.table import SMALL_FILE_VALUES, Column, Kind, Table, default_names

_BATCH_ROWS = 16_384


def read(path: Path, variable: str | None) -> Table:
    with pq.ParquetFile(path, pre_buffer=False) as file:
        schema, metadata = file.schema_arrow, file.metadata
        limits.check_shape(metadata.num_rows, len(schema))
        small = metadata.num_rows * len(schema) <= SMALL_FILE_VALUES
        if small:
            limits.check_unpacked(
                sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)), path
            )
        whole = file.read(use_threads=False) if small else None
    numbered = schema.names == [str(number) for number in range(len(schema))]
    labels = default_names(len(schema)) if numbered else schema.names
    columns = [
        Column.labelled(label, _kind(field.type), "UTC" if getattr(field.type, "tz", None) else None)
        for label, field in zip(labels, schema, strict=True)
    ]
    if whole is None:
        return Table(columns, metadata.num_rows, _Cursor(path, schema.names, metadata).read)
    return Table(columns, metadata.num_rows, lambda indices, a, b: [whole.column(i)[a:b].to_numpy() for i in indices])


def _kind(type_: pa.DataType) -> Kind:
    if pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return "number"
    return "time" if pa.types.is_timestamp(type_) or pa.types.is_duration(type_) else "text"


class _Cursor:
    """Parquet seeks only to a row group, so a read that follows the last one carries on from there."""

    def __init__(self, path: Path, names: list[str], metadata: pq.FileMetaData) -> None:
        self._path, self._names, self._metadata = path, names, metadata
        self._group_starts = np.cumsum([0] + [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)])
        self._lock = threading.Lock()
        self._rewind()

    def read(self, indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        names = [self._names[index] for index in indices]
        with self._lock:
            try:
                rows = self._advance(list(dict.fromkeys(names)), start, stop)
            except Exception:
                self._rewind()
                raise
            if stop == self._metadata.num_rows:
                self._rewind()
        return [rows.column(name).to_numpy() for name in names]

    def _rewind(self) -> None:
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._held: list[pa.RecordBatch] = []  # Rows _first to _end of the columns _open.
        self._open: list[str] = []
        self._first = self._end = 0

    def _advance(self, names: list[str], start: int, stop: int) -> pa.Table:
        group = int(np.searchsorted(self._group_starts, start, side="right")) - 1
        if names != self._open or start < self._first or self._group_starts[group] > self._end:
            self._batches, self._held, self._open = self._stream(names, group), [], names
            self._first = self._end = int(self._group_starts[group])
        while self._end < stop:
            self._held.append(next(self._batches))
            self._end += len(self._held[-1])
            while self._first + len(self._held[0]) <= start and len(self._held) > 1:
                self._first += len(self._held.pop(0))
        return pa.Table.from_batches(self._held).slice(start - self._first, stop - start)

    def _stream(self, names: list[str], first_group: int) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self._path, metadata=self._metadata, buffer_size=1 << 16, pre_buffer=False) as file:
            for group in range(first_group, self._metadata.num_row_groups):
                yield from file.iter_batches(_BATCH_ROWS, row_groups=[group], columns=names, use_threads=False)
