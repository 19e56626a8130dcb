# The fields of Perfetto's messages.
# A tag is a field's number and its wire type, so a field of an unexpected type is simply unknown.

from zonestore.native._protobuf cimport BYTES, FIXED32, FIXED64


cdef enum:
    # Trace
    PACKET = 1 << 3 | BYTES

    # TracePacket, and TracePacketDefaults
    FTRACE_EVENTS = 1 << 3 | BYTES
    PROCESS_TREE = 2 << 3 | BYTES
    TRUSTED_UID = 3 << 3
    CLOCK_SNAPSHOT = 6 << 3 | BYTES
    SYSTEM_STATISTICS = 7 << 3 | BYTES
    TIMESTAMP = 8 << 3
    PROCESS_STATISTICS = 9 << 3 | BYTES
    SEQUENCE_ID = 10 << 3
    TRACK_EVENT = 11 << 3 | BYTES
    INTERNED_DATA = 12 << 3 | BYTES
    SEQUENCE_FLAGS = 13 << 3
    TRACE_CONFIG = 33 << 3 | BYTES
    BATTERY_COUNTERS = 38 << 3 | BYTES
    ANDROID_LOG = 39 << 3 | BYTES
    POWER_RAILS = 40 << 3 | BYTES
    STATE_CLEARED = 41 << 3
    PREVIOUS_DROPPED = 42 << 3
    PROCESS_DESCRIPTOR = 43 << 3 | BYTES
    THREAD_DESCRIPTOR = 44 << 3 | BYTES
    SYSTEM_INFO = 45 << 3 | BYTES
    ZLIB_PACKETS = 50 << 3 | BYTES
    GPU_COUNTERS = 52 << 3 | BYTES
    RENDER_STAGE = 53 << 3 | BYTES
    STREAMING_PROFILE = 54 << 3 | BYTES
    TIMESTAMP_CLOCK = 58 << 3
    PACKET_DEFAULTS = 59 << 3 | BYTES
    TRACK_DESCRIPTOR = 60 << 3 | BYTES
    MODULE_SYMBOLS = 61 << 3 | BYTES
    PERF_SAMPLE = 66 << 3 | BYTES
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
    EVENT_EXTRA_INT = 12 << 3
    EVENT_EXTRA_INTS = 12 << 3 | BYTES
    EVENT_ABSOLUTE_US = 16 << 3
    EVENT_MESSAGE = 21 << 3 | BYTES
    EVENT_CATEGORY = 22 << 3 | BYTES
    EVENT_NAME = 23 << 3 | BYTES
    EVENT_COUNTER_INT = 30 << 3
    EVENT_EXTRA_INT_TRACK = 31 << 3
    EVENT_LOCATION = 33 << 3 | BYTES
    EVENT_LOCATION_IID = 34 << 3
    EVENT_OLD_FLOW = 36 << 3
    EVENT_OLD_FLOWS = 36 << 3 | BYTES
    EVENT_OLD_LAST_FLOW = 42 << 3
    EVENT_OLD_LAST_FLOWS = 42 << 3 | BYTES
    EVENT_COUNTER_DOUBLE = 44 << 3 | FIXED64
    EVENT_EXTRA_DOUBLE_TRACK = 45 << 3
    EVENT_EXTRA_DOUBLE = 46 << 3 | FIXED64
    EVENT_EXTRA_DOUBLES = 46 << 3 | BYTES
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
    LEGACY_BIND_ID = 8 << 3
    LEGACY_LOCAL_ID = 10 << 3
    LEGACY_GLOBAL_ID = 11 << 3
    LEGACY_BINDS_TO_ENCLOSING = 12 << 3
    LEGACY_FLOW_DIRECTION = 13 << 3
    LEGACY_PID = 18 << 3
    LEGACY_TID = 19 << 3
    FLOW_IN = 1
    FLOW_OUT = 2

    # TrackDescriptor, ThreadDescriptor and CounterDescriptor
    TRACK_UUID = 1 << 3
    TRACK_THREAD = 4 << 3 | BYTES
    TRACK_COUNTER = 8 << 3 | BYTES
    COUNTER_INCREMENTAL = 5 << 3
    THREAD_PID = 1 << 3
    THREAD_TID = 2 << 3
    THREAD_REFERENCE_US = 6 << 3

    # InternedData, its entries, and SourceLocation
    CATEGORIES = 1 << 3 | BYTES
    EVENT_NAMES = 2 << 3 | BYTES
    ANNOTATION_NAMES = 3 << 3 | BYTES
    LOCATIONS = 4 << 3 | BYTES
    FUNCTION_NAMES = 5 << 3 | BYTES
    FRAMES = 6 << 3 | BYTES
    STACKS = 7 << 3 | BYTES
    BUILD_IDS = 16 << 3 | BYTES
    MAPPING_PATHS = 17 << 3 | BYTES
    SOURCE_PATHS = 18 << 3 | BYTES
    MAPPINGS = 19 << 3 | BYTES
    MESSAGE_BODIES = 20 << 3 | BYTES
    GRAPHICS_CONTEXTS = 23 << 3 | BYTES
    GPU_SPECIFICATIONS = 24 << 3 | BYTES
    TYPE_NAMES = 27 << 3 | BYTES
    ANNOTATION_STRINGS = 29 << 3 | BYTES
    GPU_DESCRIPTORS = 47 << 3 | BYTES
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
    REALTIME = 1
    MONOTONIC = 3
    BOOT_TIME = 6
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

    # The scheduler's events, and CompactSched
    FTRACE_SWITCH = 4 << 3 | BYTES
    FTRACE_WAKEUP = 17 << 3 | BYTES
    FTRACE_WAKING = 20 << 3 | BYTES
    FTRACE_WAKEUP_NEW = 114 << 3 | BYTES
    FTRACE_NEW_TASK = 235 << 3 | BYTES
    FTRACE_RENAME = 236 << 3 | BYTES
    SCHED_NAME = 1 << 3 | BYTES
    SCHED_TID = 2 << 3
    SCHED_STATE = 4 << 3
    SCHED_NEXT_NAME = 5 << 3 | BYTES
    SCHED_NEXT_TID = 6 << 3
    TASK_TID = 1 << 3
    TASK_NAME = 2 << 3 | BYTES
    TASK_CLONE_FLAGS = 3 << 3
    TASK_NEW_NAME = 3 << 3 | BYTES
    COMPACT_SWITCH_TIMES = 1 << 3 | BYTES
    COMPACT_SWITCH_STATES = 2 << 3 | BYTES
    COMPACT_SWITCH_TIDS = 3 << 3 | BYTES
    COMPACT_NAME = 5 << 3 | BYTES
    COMPACT_SWITCH_NAMES = 6 << 3 | BYTES
    COMPACT_WAKING_TIMES = 7 << 3 | BYTES
    COMPACT_WAKING_TIDS = 8 << 3 | BYTES
    COMPACT_WAKING_NAMES = 11 << 3 | BYTES

    # The ftrace events that are counters. `_bundles` reads their numbers by position.
    FTRACE_CPU_FREQUENCY = 11 << 3 | BYTES
    FTRACE_CPU_LIMITS = 12 << 3 | BYTES
    FTRACE_CPU_IDLE = 13 << 3 | BYTES
    FTRACE_CLOCK_RATE = 16 << 3 | BYTES
    FTRACE_RSS = 313 << 3 | BYTES
    FTRACE_OOM_SCORE = 326 << 3 | BYTES
    FTRACE_GPU_FREQUENCY = 332 << 3 | BYTES
    FTRACE_GPU_MEMORY = 340 << 3 | BYTES
    FTRACE_RSS_THROTTLED = 359 << 3 | BYTES
    RSS_IS_OWN = 3 << 3

    # Many messages are a key or a name, and a value
    PAIR_KEY = 1 << 3
    PAIR_NAME = 1 << 3 | BYTES
    PAIR_VALUE = 2 << 3

    # SysStats, ProcessStats, BatteryCounters and PowerRails
    SYSTEM_MEMINFO = 1 << 3 | BYTES
    SYSTEM_VMSTAT = 2 << 3 | BYTES
    SYSTEM_CPU_TIMES = 3 << 3 | BYTES
    SYSTEM_FORKS = 4 << 3
    SYSTEM_IRQ_TOTAL = 5 << 3
    SYSTEM_IRQ = 6 << 3 | BYTES
    SYSTEM_SOFTIRQ_TOTAL = 7 << 3
    SYSTEM_SOFTIRQ = 8 << 3 | BYTES
    SYSTEM_END_TIME = 9 << 3
    SYSTEM_DEVFREQ = 10 << 3 | BYTES
    SYSTEM_CPU_FREQUENCY = 11 << 3
    SYSTEM_CPU_FREQUENCIES = 11 << 3 | BYTES
    SYSTEM_PSI = 14 << 3 | BYTES
    SYSTEM_THERMAL = 15 << 3 | BYTES
    THERMAL_TYPE = 3 << 3 | BYTES
    STATISTICS_PROCESS = 1 << 3 | BYTES
    PROCESS_PEAK_RESETTABLE = 12 << 3
    BATTERY_NAME = 5 << 3 | BYTES
    RAIL_DESCRIPTOR = 1 << 3 | BYTES
    RAIL_READING = 2 << 3 | BYTES
    RAILS_SESSION = 3 << 3
    RAIL_INDEX = 1 << 3
    RAIL_NAME = 2 << 3 | BYTES
    RAIL_TIME_MS = 2 << 3
    RAIL_ENERGY = 3 << 3

    # GpuCounterEvent, its counters and its descriptor
    GPU_COUNTERS_DESCRIPTOR = 1 << 3 | BYTES
    GPU_COUNTER = 2 << 3 | BYTES
    GPU_COUNTERS_GPU = 3 << 3
    GPU_COUNTERS_IID = 4 << 3
    GPU_COUNTER_ID = 1 << 3
    GPU_COUNTER_INT = 2 << 3
    GPU_COUNTER_DOUBLE = 3 << 3 | FIXED64
    GPU_SPECIFICATION = 1 << 3 | BYTES
    GPU_COUNTER_DIRECTION = 11 << 3
    LOOKS_FORWARDS = 2

    # LogMessage, and AndroidLogPacket with its entries and their arguments
    MESSAGE_LOCATION_IID = 1 << 3
    MESSAGE_BODY_IID = 2 << 3
    MESSAGE_PRIORITY = 3 << 3
    LOG_ENTRY = 1 << 3 | BYTES
    LOG_PID = 2 << 3
    LOG_TID = 3 << 3
    LOG_TIME = 5 << 3
    LOG_TAG = 6 << 3 | BYTES
    LOG_PRIORITY = 7 << 3
    LOG_MESSAGE = 8 << 3 | BYTES
    LOG_ARGUMENT = 9 << 3 | BYTES
    LOG_INT = 2 << 3
    LOG_FLOAT = 3 << 3 | FIXED32
    LOG_STRING = 4 << 3 | BYTES
    PRIORITY_VERBOSE = 2
    PRIORITY_INFO = 4
    PRIORITY_FATAL = 7

    # PerfSample, StreamingProfilePacket, Callstack, Frame and Mapping
    SAMPLE_PID = 2 << 3
    SAMPLE_TID = 3 << 3
    SAMPLE_STACK_IID = 4 << 3
    SAMPLE_RECORDS_LOST = 17 << 3
    PROFILE_STACK_IID = 1 << 3
    PROFILE_DELTA_US = 2 << 3
    STACK_FRAME_IID = 2 << 3
    FRAME_FUNCTION_IID = 2 << 3
    FRAME_MAPPING_IID = 3 << 3
    FRAME_ADDRESS = 4 << 3
    FRAME_FILE_IID = 5 << 3
    FRAME_LINE = 6 << 3
    MAPPING_BUILD_IID = 2 << 3
    MAPPING_PATH_IID = 7 << 3
