"""What an Arrow IPC message takes once unpacked, which pyarrow tells only by unpacking it."""

import struct

import pyarrow as pa

# Field numbers in Arrow's Message.fbs.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3
_BUFFER = struct.Struct("<qq")  # offset, length


def inflated_bytes(message: pa.Message) -> int:
    """The size that the message's compressed buffers claim; 0 if it has none."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    # pyarrow has verified that the offsets in this flatbuffer stay within it.
    data, body = memoryview(message.metadata).cast("B"), memoryview(message.body).cast("B")
    batch = _follow(data, _number(data, 0, 4), _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _follow(data, batch, _DICTIONARY_DATA)
    buffers = _follow(data, batch, _BATCH_BUFFERS)
    if not buffers or not _follow(data, batch, _BATCH_COMPRESSION):
        return 0
    places = _BUFFER.iter_unpack(data[buffers + 4 :][: _number(data, buffers, 4) * _BUFFER.size])
    return sum(max(_number(body, offset, 8), 0) for offset, length in places if length)


def _number(data: memoryview, at: int, width: int) -> int:
    return int.from_bytes(data[at : at + width], "little", signed=True)


def _follow(data: memoryview, table: int, field: int) -> int:
    """Where a field of a flatbuffer table points, or 0 if either is absent."""
    slots, slot = table - _number(data, table, 4), 4 + 2 * field
    offset = _number(data, slots + slot, 2) if table and slot < _number(data, slots, 2) else 0
    return offset and table + offset + _number(data, table + offset, 4)
