"""Parquet, read into the same columns of text as a delimited table."""

import io
import shutil
import tempfile
from collections.abc import Container, Iterator
from contextlib import ExitStack
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hinrec_stream.formats.options import UnreadableFile
from hinrec_stream.formats.tables import Cells, Required, Rows, missing_columns, plain_name

_ROWS_AT_ONCE = 8192
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EXACT_WHOLE_NUMBERS = {16: 2**11, 32: 2**24, 64: 2**53}


def _cells(column: Any) -> Cells:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _cells(column.dictionary_decode())
    if pa.types.is_nested(kind):
        return [(value and msgspec.json.encode(value).decode()) or None for value in column.to_pylist()]
    if pa.types.is_timestamp(kind):
        ticks = column.cast(pa.int64()).fill_null(0).to_numpy()
        whole, part = np.divmod(ticks, _TICKS_PER_SECOND[kind.unit])
        missing = column.is_null().to_numpy(zero_copy_only=False)
        column = pa.array(whole + part / _TICKS_PER_SECOND[kind.unit], mask=missing)
    elif pa.types.is_floating(kind):  # data frames turn whole numbers into floats where some are missing
        values = column.to_numpy(zero_copy_only=False)
        missing = np.isnan(values)
        values = np.where(missing, 0, values)
        whole = (values == values.round()).all() and (abs(values) <= _EXACT_WHOLE_NUMBERS[kind.bit_width]).all()
        column = pa.array(values.astype(np.int64) if whole else values, mask=missing)
    elif isinstance(kind, pa.BaseExtensionType):  # such as UUID
        return [None if value is None else str(value) for value in column.to_pylist()]
    cells: Cells = column.cast(pa.large_string()).to_numpy(zero_copy_only=False).tolist()
    return cells


def read_parquet(stream: io.BufferedReader, required: Required, wanted: Container[str] | None = None) -> Iterator[Rows]:
    """Read the columns whose plain names are `wanted`, or all. Rows are numbered from 1."""
    with ExitStack() as stack:
        source: Any = stream
        if not (type(stream) is io.BufferedReader and stream.seekable()):  # Parquet's index is at its end
            source = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, source)
        try:
            file = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
            names = {plain_name(name): name for name in file.schema_arrow.names}
            if problem := missing_columns(list(names), required):
                raise UnreadableFile(problem)
            names = {plain: name for plain, name in names.items() if wanted is None or plain in wanted}
            line = 1
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=list(names.values()), use_threads=False):
                columns = {plain: _cells(batch.column(name)) for plain, name in names.items()}
                yield Rows(columns, range(line, line + len(batch)))
                line += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise UnreadableFile(f"cannot be read as Parquet: {error}") from None
