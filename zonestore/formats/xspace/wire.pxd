# The tags of the small messages of an XSpace. `outline.py` has those of the large ones.

from zonestore.native._protobuf cimport BYTES, FIXED64


cdef enum:
    # An entry of either table
    ENTRY_KEY = 1 << 3
    ENTRY_VALUE = 2 << 3 | BYTES

    # XEventMetadata and XStatMetadata
    METADATA_NAME = 2 << 3 | BYTES
    METADATA_DISPLAY_NAME = 4 << 3 | BYTES
    METADATA_STAT = 5 << 3 | BYTES

    # XEvent
    EVENT_METADATA_ID = 1 << 3
    EVENT_OFFSET_PS = 2 << 3
    EVENT_DURATION_PS = 3 << 3
    EVENT_STAT = 4 << 3 | BYTES
    EVENT_OCCURRENCES = 5 << 3

    # XStat
    STAT_METADATA_ID = 1 << 3
    STAT_DOUBLE = 2 << 3 | FIXED64
    STAT_UNSIGNED = 3 << 3
    STAT_SIGNED = 4 << 3
    STAT_TEXT = 5 << 3 | BYTES
    STAT_BYTES = 6 << 3 | BYTES
    STAT_REFERENCE = 7 << 3
    STAT_GZIPPED_TEXT = 8 << 3 | BYTES
