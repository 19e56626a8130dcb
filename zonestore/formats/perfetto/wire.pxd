# The fields of Perfetto's messages.
# A tag is a field's number and its wire type, so a field of an unexpected type is simply unknown.

from zonestore.native._protobuf cimport BYTES, FIXED64


cdef enum:
    # Trace
    PACKET = 1 << 3 | BYTES

    # TracePacket, and TracePacketDefaults
    FTRACE_EVENTS = 1 << 3 | BYTES
    PROCESS_TREE = 2 << 3 | BYTES
    TRUSTED_UID = 3 << 3
    CLOCK_SNAPSHOT = 6 << 3 | BYTES
    TIMESTAMP = 8 << 3
    SEQUENCE_ID = 10 << 3
    TRACK_EVENT = 11 << 3 | BYTES
    INTERNED_DATA = 12 << 3 | BYTES
    SEQUENCE_FLAGS = 13 << 3
    TRACE_CONFIG = 33 << 3 | BYTES
    STATE_CLEARED = 41 << 3
    PREVIOUS_DROPPED = 42 << 3
    PROCESS_DESCRIPTOR = 43 << 3 | BYTES
    THREAD_DESCRIPTOR = 44 << 3 | BYTES
    SYSTEM_INFO = 45 << 3 | BYTES
    ZLIB_PACKETS = 50 << 3 | BYTES
    RENDER_STAGE = 53 << 3 | BYTES
    TIMESTAMP_CLOCK = 58 << 3
    PACKET_DEFAULTS = 59 << 3 | BYTES
    TRACK_DESCRIPTOR = 60 << 3 | BYTES
    EXTENSION_DESCRIPTOR = 72 << 3 | BYTES
    TRUSTED_PID = 79 << 3
    FIRST_ON_SEQUENCE = 87 << 3
    MACHINE_ID = 98 << 3
    REMOTE_CLOCK_SYNC = 107 << 3 | BYTES
    GPU_INFO = 128 << 3 | BYTES
    ZSTD_PACKETS = 133 << 3 | BYTES
    FLAG_CLEARED = 1
    FLAG_NEEDS_STATE = 2

    # TrackEvent, and TrackEventDefaults
    EVENT_DELTA_US = 1 << 3
    EVENT_CATEGORY_IID = 3 << 3
    EVENT_CATEGORY_IIDS = 3 << 3 | BYTES
    EVENT_ANNOTATION = 4 << 3 | BYTES
    EVENT_LEGACY = 6 << 3 | BYTES
    EVENT_TYPE = 9 << 3
    EVENT_NAME_IID = 10 << 3
    EVENT_TRACK = 11 << 3
    EVENT_ABSOLUTE_US = 16 << 3
    EVENT_CATEGORY = 22 << 3 | BYTES
    EVENT_NAME = 23 << 3 | BYTES
    EVENT_LOCATION = 33 << 3 | BYTES
    EVENT_LOCATION_IID = 34 << 3
    EVENT_OLD_FLOW = 36 << 3
    EVENT_OLD_FLOWS = 36 << 3 | BYTES
    EVENT_OLD_LAST_FLOW = 42 << 3
    EVENT_OLD_LAST_FLOWS = 42 << 3 | BYTES
    EVENT_FLOW = 47 << 3 | FIXED64
    EVENT_FLOWS = 47 << 3 | BYTES
    EVENT_LAST_FLOW = 48 << 3 | FIXED64
    EVENT_LAST_FLOWS = 48 << 3 | BYTES
    EVENT_GPU_CORRELATION = 3000 << 3 | BYTES
    TYPE_BEGIN = 1
    TYPE_END = 2
    TYPE_INSTANT = 3
    TYPE_COUNTER = 4

    # GpuCorrelation
    SUBMITTED_STAGE = 1 << 3
    SUBMITTED_STAGES = 1 << 3 | BYTES

    # LegacyEvent
    LEGACY_NAME_IID = 1 << 3
    LEGACY_PHASE = 2 << 3
    LEGACY_DURATION_US = 3 << 3
    LEGACY_UNSCOPED_ID = 6 << 3
    LEGACY_ID_SCOPE = 7 << 3 | BYTES
    LEGACY_LOCAL_ID = 10 << 3
    LEGACY_GLOBAL_ID = 11 << 3
    LEGACY_PID = 18 << 3
    LEGACY_TID = 19 << 3

    # TrackDescriptor and ThreadDescriptor
    TRACK_UUID = 1 << 3
    TRACK_THREAD = 4 << 3 | BYTES
    THREAD_PID = 1 << 3
    THREAD_TID = 2 << 3
    THREAD_REFERENCE_US = 6 << 3

    # InternedData, its entries, and SourceLocation
    CATEGORIES = 1 << 3 | BYTES
    EVENT_NAMES = 2 << 3 | BYTES
    ANNOTATION_NAMES = 3 << 3 | BYTES
    LOCATIONS = 4 << 3 | BYTES
    GRAPHICS_CONTEXTS = 23 << 3 | BYTES
    GPU_SPECIFICATIONS = 24 << 3 | BYTES
    TYPE_NAMES = 27 << 3 | BYTES
    ANNOTATION_STRINGS = 29 << 3 | BYTES
    LAUNCH_ARG_NAMES = 1001 << 3 | BYTES
    ENTRY_IID = 1 << 3
    ENTRY_TEXT = 2 << 3 | BYTES
    ENTRY_PID = 2 << 3
    LOCATION_FILE = 2 << 3 | BYTES
    LOCATION_FUNCTION = 3 << 3 | BYTES
    LOCATION_LINE = 4 << 3

    # DebugAnnotation
    ANNOTATION_NAME_IID = 1 << 3
    ANNOTATION_BOOL = 2 << 3
    ANNOTATION_UINT = 3 << 3
    ANNOTATION_INT = 4 << 3
    ANNOTATION_DOUBLE = 5 << 3 | FIXED64
    ANNOTATION_STRING = 6 << 3 | BYTES
    ANNOTATION_POINTER = 7 << 3
    ANNOTATION_NESTED = 8 << 3 | BYTES
    ANNOTATION_JSON = 9 << 3 | BYTES
    ANNOTATION_NAME = 10 << 3 | BYTES
    ANNOTATION_MEMBER = 11 << 3 | BYTES
    ANNOTATION_ELEMENT = 12 << 3 | BYTES
    ANNOTATION_TYPE_NAME_IID = 13 << 3
    ANNOTATION_MESSAGE = 14 << 3 | BYTES
    ANNOTATION_TYPE_NAME = 16 << 3 | BYTES
    ANNOTATION_STRING_IID = 17 << 3

    # NestedValue
    NESTED_TYPE = 1 << 3
    NESTED_KEY = 2 << 3 | BYTES
    NESTED_MEMBER = 3 << 3 | BYTES
    NESTED_ELEMENT = 4 << 3 | BYTES
    NESTED_INT = 5 << 3
    NESTED_DOUBLE = 6 << 3 | FIXED64
    NESTED_BOOL = 7 << 3
    NESTED_STRING = 8 << 3 | BYTES
    NESTED_IS_OBJECT = 1
    NESTED_IS_ARRAY = 2

    # ClockSnapshot and its clocks
    SNAPSHOT_CLOCK = 1 << 3 | BYTES
    SNAPSHOT_TRACE_CLOCK = 2 << 3
    CLOCK_ID = 1 << 3
    CLOCK_READING = 2 << 3
    CLOCK_INCREMENTAL = 3 << 3
    CLOCK_UNIT_NS = 4 << 3
    MONOTONIC = 3
    FIRST_PRIVATE_CLOCK = 64
    LAST_PRIVATE_CLOCK = 127

    # GpuRenderStageEvent, its specifications and its extra data
    STAGE_EVENT_ID = 1 << 3
    STAGE_DURATION = 2 << 3
    STAGE_QUEUE_INDEX = 3 << 3
    STAGE_INDEX = 4 << 3
    STAGE_CONTEXT = 5 << 3
    STAGE_EXTRA = 6 << 3 | BYTES
    STAGE_SPECIFICATIONS = 7 << 3 | BYTES
    STAGE_SUBMISSION = 10 << 3
    STAGE_GPU = 11 << 3
    STAGE_QUEUE_IID = 13 << 3
    STAGE_IID = 14 << 3
    STAGE_NAME = 17 << 3 | BYTES
    STAGE_NAME_IID = 20 << 3
    STAGE_LAUNCH = 21 << 3 | BYTES
    SPECIFIED_QUEUE = 2 << 3 | BYTES
    SPECIFIED_STAGE = 3 << 3 | BYTES
    SPECIFIED_NAME = 1 << 3 | BYTES
    EXTRA_NAME = 1 << 3 | BYTES
    EXTRA_VALUE = 2 << 3 | BYTES

    # ComputeKernelLaunch and its arguments
    LAUNCH_GRID = 1 << 3 | BYTES
    LAUNCH_BLOCK = 2 << 3 | BYTES
    LAUNCH_ARG = 3 << 3 | BYTES
    ARG_NAME_IID = 1 << 3
    ARG_NAME = 2 << 3 | BYTES
    ARG_INT = 3 << 3
    ARG_UINT = 4 << 3
    ARG_DOUBLE = 5 << 3 | FIXED64
    ARG_STRING = 6 << 3 | BYTES
    ARG_STRING_IID = 7 << 3

    # FtraceEventBundle, FtraceEvent, and the events that make zones
    BUNDLE_CPU = 1 << 3
    BUNDLE_EVENT = 2 << 3 | BYTES
    BUNDLE_LOST = 3 << 3
    BUNDLE_COMPACT = 4 << 3 | BYTES
    BUNDLE_CLOCK = 5 << 3
    BUNDLE_FTRACE_NS = 6 << 3
    BUNDLE_BOOT_NS = 7 << 3
    FTRACE_TIMESTAMP = 1 << 3
    FTRACE_TID = 2 << 3
    FTRACE_PRINT = 3 << 3 | BYTES
    FTRACE_GENERIC = 327 << 3 | BYTES
    FTRACE_QUEUED = 534 << 3 | BYTES
    FTRACE_SUBMITTED = 535 << 3 | BYTES
    FTRACE_SYNC = 536 << 3 | BYTES
    FTRACE_RETIRED = 537 << 3 | BYTES
    PRINT_TEXT = 2 << 3 | BYTES
    BATCH_CONTEXT = 1 << 3
    BATCH_NUMBER = 2 << 3
    SYNC_TICKS = 3 << 3
    SUBMITTED_TICKS = 5 << 3
    RETIRED_START = 6 << 3
    RETIRED_END = 7 << 3
    RETIRED_PRIORITY = 8 << 3
    RETIRED_ACTIVE = 17 << 3

    # GenericFtraceEvent and its fields
    GENERIC_NAME = 1 << 3 | BYTES
    GENERIC_FIELD = 2 << 3 | BYTES
    GENERIC_INT = 4 << 3
    GENERIC_UINT = 5 << 3

    # The events that name threads, and CompactSched
    FTRACE_SWITCH = 4 << 3 | BYTES
    FTRACE_WAKEUP = 17 << 3 | BYTES
    FTRACE_WAKING = 20 << 3 | BYTES
    FTRACE_WAKEUP_NEW = 114 << 3 | BYTES
    FTRACE_NEW_TASK = 235 << 3 | BYTES
    FTRACE_RENAME = 236 << 3 | BYTES
    SCHED_NAME = 1 << 3 | BYTES
    SCHED_TID = 2 << 3
    SCHED_NEXT_NAME = 5 << 3 | BYTES
    SCHED_NEXT_TID = 6 << 3
    TASK_TID = 1 << 3
    TASK_NAME = 2 << 3 | BYTES
    TASK_NEW_NAME = 3 << 3 | BYTES
    COMPACT_SWITCH_TIMES = 1 << 3 | BYTES
    COMPACT_SWITCH_TIDS = 3 << 3 | BYTES
    COMPACT_NAME = 5 << 3 | BYTES
    COMPACT_SWITCH_NAMES = 6 << 3 | BYTES
    COMPACT_WAKING_TIMES = 7 << 3 | BYTES
    COMPACT_WAKING_TIDS = 8 << 3 | BYTES
    COMPACT_WAKING_NAMES = 11 << 3 | BYTES
