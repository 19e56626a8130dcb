"""JSON objects, one a line, as a table."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# From version 27, pyarrow refuses a line of about a megabyte.
_LONGEST_ARROW_LINE = 1 << 19


def table_of(lines: bytes | bytearray, schema: pa.Schema) -> pa.Table:
    """Members that the schema lacks are passed over."""
    import pyarrow.json

    ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n"))
    if np.diff(ends, prepend=0, append=len(lines)).max() > _LONGEST_ARROW_LINE:
        records = [json.loads(line) for line in lines.decode(errors="replace").split("\n") if line.strip()]
        return pa.Table.from_struct_array(pa.array(records, pa.struct(schema)))
    return pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )


def table_of_objects(objects: pa.Array, schema: pa.Schema) -> pa.Table:
    """The same for large strings that are an object each."""
    lines = pc.binary_join(pa.LargeListArray.from_arrays([0, len(objects)], objects), pa.scalar("\n", objects.type))
    table = table_of(lines[0].as_buffer().to_pybytes(), schema)
    if len(table) != len(objects):
        raise ValueError
    return table
