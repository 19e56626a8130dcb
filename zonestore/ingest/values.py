"""Checks that what a program hands over fits its column. Each check raises `ValueError` with the reason."""

import json
import math
import numbers
import operator
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.zone_event import TEXT
from zonestore.native._json import are_objects
from zonestore.runtime.dataframes import require_polars

_BATCH_BYTES = 16 << 20

Check = Callable[[Any], Any]
# What the checks here raise for a value that does not fit.
UNFIT = (ValueError, TypeError, OverflowError, RecursionError, pa.ArrowException)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON cannot hold {name}")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def is_text(type: pa.DataType) -> bool:
    if pa.types.is_dictionary(type):
        return is_text(type.value_type)
    return pa.types.is_string(type) or pa.types.is_large_string(type) or pa.types.is_string_view(type)


def is_number(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)


def is_storable(type: pa.DataType) -> bool:
    """Whether an extension column can have this type."""
    if _is_list(type):
        return is_storable(type.value_type)
    plain = (is_text, pa.types.is_boolean, pa.types.is_binary, pa.types.is_temporal)
    return type != pa.float16() and not pa.types.is_interval(type) and any(is_a(type) for is_a in (is_number, *plain))


def stored_type(type: pa.DataType) -> pa.DataType:
    """For a type that `is_storable`. Arrow cannot reorder views of texts, nor join lists of dictionaries."""
    if _is_list(type) and not pa.types.is_string(type.value_type):
        items = type.value_field.with_type(stored_type(type.value_type))
        return pa.list_(items) if pa.types.is_list(type) else pa.large_list(items)
    return TEXT if is_text(type) else type


def is_plainly(given: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether values of one type are plain Python values that a column of the other takes as `fitted` would."""
    sorts = (is_text, pa.types.is_integer, pa.types.is_floating)
    return any(is_sort(given) and is_sort(wanted) for is_sort in sorts)


def batches_of(table: Any, rows: int) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """An Arrow table, batch or stream, or a DataFrame, in batches of at most this many rows and a bounded size."""
    if type(table).__module__.partition(".")[0] == "pandas":
        # A named index, as from `set_index`, is a column like the others.
        named = [name for name in table.index.names if name is not None and name not in table.columns]
        table = pa.Table.from_pandas(table.reset_index(named) if named else table, preserve_index=False)
    elif type(table).__module__.partition(".")[0] == "polars":
        require_polars()
        table = table.collect() if type(table).__name__ == "LazyFrame" else table
    stream = table if isinstance(table, pa.Table) else pa.RecordBatchReader.from_stream(table)

    def pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        step = rows
        if batch.get_total_buffer_size() > _BATCH_BYTES:
            step = min(rows, len(batch) * _BATCH_BYTES // max(batch.nbytes, 1) + 1)
        return (batch.slice(first, step) for first in range(0, len(batch), step))

    batches = filter(len, stream.to_batches() if isinstance(stream, pa.Table) else stream)
    return stream.schema, chain.from_iterable(map(pieces, batches))


def nanoseconds(column: pa.Array) -> pa.Array:
    """Timestamps, durations or whole numbers as int64 nanoseconds."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("ns", column.type.tz)).cast(pa.int64())
    if pa.types.is_duration(column.type):
        return column.cast(pa.duration("ns")).cast(pa.int64())
    return fitted(column, pa.int64())


def choice_check(choices: tuple[str, ...]) -> Check:
    def check(value: Any) -> Any:
        if value not in choices:
            raise ValueError(f"{value!r:.80} is not one of {', '.join(choices)}")
        return value

    return check


def integer_check(lowest: int, highest: int) -> Check:
    def check(value: Any) -> int:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
        if not lowest <= number <= highest:
            raise ValueError(f"it is not between {lowest} and {highest}")
        return number

    return check


def value_check(type: pa.DataType) -> Check:
    """A check of one value. Arrow's own conversion would round 1.5 to 1 and 1e300 to infinity without a word."""
    if pa.types.is_integer(type):
        bounds = np.iinfo(str(type))
        return integer_check(bounds.min, bounds.max)
    if pa.types.is_floating(type):
        largest = float(np.finfo(f"float{type.bit_width}").max)
        return lambda value: _checked_float(value, largest)
    if is_text(type):
        return _checked_text
    return lambda value: fitted(pa.array([value]), type)[0]


def checked_args(value: Any) -> str | None:
    """`args` as the store wants them, from a mapping or the JSON text of one. Such a text keeps its every digit."""
    members = _DECODER.decode(value) if isinstance(value, str) else value
    if not isinstance(members, Mapping):
        raise ValueError("it is neither a mapping nor a JSON object")
    if not members:
        return None
    if isinstance(value, str):
        return _checked_text(value.strip())
    text = json.dumps(dict(members), ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
    return _checked_text(text)


def args_column(column: pa.Array) -> pa.Array:
    """`args` from a column of structs or of JSON objects."""
    if pa.types.is_struct(column.type):
        rows = ({key: value for key, value in (row or {}).items() if value is not None} for row in column.to_pylist())
        return pa.array(map(checked_args, rows), TEXT)
    texts = fitted(column, TEXT)
    doubtful = pa.array(~are_objects(texts))
    encoded = texts.filter(doubtful).dictionary_encode()
    checked = pa.array([checked_args(text) if text else None for text in encoded.dictionary.to_pylist()], TEXT)
    return pc.replace_with_mask(texts, doubtful, checked.take(encoded.indices))


def fitted(column: pa.Array, type: pa.DataType) -> pa.Array:
    """A column as another type of the same sort: never text as a number, nor a number rounded to an integer."""
    if column.type == type:
        return column
    given = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    sorts = (is_text, is_number, pa.types.is_boolean)
    if column.null_count == len(column):
        return pa.nulls(len(column), type)
    if any(is_sort(given) != is_sort(type) for is_sort in sorts):
        raise ValueError(f"it holds {given} values")
    if pa.types.is_dictionary(column.type):
        return column.dictionary.cast(TEXT if is_text(given) else given).take(column.indices).cast(type)
    if _is_list(given) and _is_list(type):
        fitted(column.flatten(), type.value_type)
    if not pa.types.is_floating(type):
        return column.cast(type)
    result = column.cast(type, safe=False)
    if pa.types.is_floating(given) and pc.any(pc.and_(pc.is_inf(result), pc.is_finite(column))).as_py():
        raise ValueError("a value is too large")
    return result


def _is_list(type: pa.DataType) -> bool:
    return bool(pa.types.is_list(type) or pa.types.is_large_list(type))


def _checked_float(value: Any, largest: float) -> float:
    if not isinstance(value, numbers.Real):
        raise ValueError("it is not a number")
    if largest < abs(float(value)) < math.inf:
        raise ValueError("it is too large")
    return float(value)


def _checked_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("it is not a string")
    if not value.isascii():
        value.encode()  # Refuses lone surrogates.
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ValueError(f"JSON cannot hold a value of type {type(value).__name__}")
