"""A Nsight Systems export of a training job: two processes with one GPU each.

Each launch is an NVTX range, a CUDA call in it, and a kernel or a copy. Half of the ranges have a counter in their
name, as PyTorch's do.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

EVENT_TABLES = (
    "NVTX_EVENTS",
    "CUPTI_ACTIVITY_KIND_RUNTIME",
    "CUPTI_ACTIVITY_KIND_KERNEL",
    "CUPTI_ACTIVITY_KIND_MEMCPY",
)

_ON_GPU = """
    start + 9000 + noise % 3000 AS start, start + 12000 + noise % 17000 AS [end], rank AS deviceId, 1 AS contextId,
    0 AS greenContextId, 7 + noise % 3 AS streamId, correlation AS correlationId, process AS globalPid
"""
_SCRIPT = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO StringIds VALUES (1, 'cudaLaunchKernel_v7000'), (2, 'cudaMemcpyAsync_v3020');
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199)
INSERT INTO StringIds
    SELECT 100 + i, 'void at::native::elementwise_kernel<128, ' || i || '>(int, float const*, float*)' FROM n;
CREATE TABLE TARGET_INFO_SESSION_START_TIME AS SELECT 1780000000000000000 AS utcEpochNs;

CREATE TEMP TABLE launches AS
WITH RECURSIVE n(i, state) AS (
    SELECT 0, {seed} % 2147483646 + 1 UNION ALL SELECT i + 1, state * 48271 % 2147483647 FROM n WHERE i + 1 < {launches}
)
SELECT i % 2 AS rank, (1 << 48) + ((4100 + i % 2) << 24) AS process, i / 2 + 1 AS correlation, state AS noise,
    i / 2 * 20000 + state % 1000 AS start, i % 10 < 2 AS is_copy, state / 7 % 200 AS kernel
FROM n;

CREATE TABLE NVTX_EVENTS AS
SELECT start, start + 15000 + noise % 2000 AS [end], 59 AS eventType, NULL AS rangeId, NULL AS category, NULL AS color,
    'aten::op' || (kernel % 40) || iif(correlation % 2, ', op_id = ' || correlation, '') AS text,
    process + 4100 + rank AS globalTid, NULL AS endGlobalTid, NULL AS textId, 0 AS domainId, NULL AS uint64Value,
    NULL AS int64Value, NULL AS doubleValue, NULL AS uint32Value, NULL AS int32Value, NULL AS floatValue,
    NULL AS jsonTextId, NULL AS jsonText, NULL AS binaryData
FROM launches;

CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME AS
SELECT start + 2000 AS start, start + 5000 + noise % 4000 AS [end], 0 AS eventClass, process + 4100 + rank AS globalTid,
    correlation AS correlationId, 1 + is_copy AS nameId, 0 AS returnValue, NULL AS callchainId
FROM launches;

CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS
SELECT {on_gpu}, 100 + kernel AS demangledName, 100 + kernel AS shortName, 100 + kernel AS mangledName,
    1 AS launchType, 1 AS cacheConfig, 16 + kernel % 48 AS registersPerThread, 64 << (noise % 8) AS gridX, 1 AS gridY,
    1 AS gridZ, 128 AS blockX, 1 AS blockY, 1 AS blockZ, kernel % 4 * 1024 AS staticSharedMemory,
    0 AS dynamicSharedMemory, 0 AS localMemoryPerThread, 250871808 AS localMemoryTotal, correlation AS gridId,
    32768 AS sharedMemoryExecuted, NULL AS graphNodeId, 0 AS sharedMemoryLimitConfig
FROM launches WHERE NOT is_copy;

CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY AS
SELECT {on_gpu}, 4096 << (noise % 12) AS bytes, 1 + noise % 2 AS copyKind, NULL AS deprecatedSrcId, 0 AS srcKind,
    2 AS dstKind, NULL AS srcDeviceId, NULL AS srcContextId, NULL AS dstDeviceId, NULL AS dstContextId,
    NULL AS migrationCause, NULL AS graphNodeId, NULL AS virtualAddress
FROM launches WHERE is_copy;
"""


def generate(path: Path, events: int, seed: int = 0) -> None:
    """Writes `events` rows to the `EVENT_TABLES`, rounded down to a multiple of 3."""
    Path(path).unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(_SCRIPT.format(launches=events // 3, seed=seed, on_gpu=_ON_GPU))
