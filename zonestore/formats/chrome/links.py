"""Gives a GPU zone and its launcher the same key, in the way of each producer, and passes flows on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.chrome.batch import BINDS_TO_NEXT, Events
from zonestore.formats.chrome.dialect import Dialect, Producer
from zonestore.formats.chrome.labels import Category
from zonestore.formats.chrome.threads import Side, Threads
from zonestore.ingest.interface import Ingest
from zonestore.model.zone_event import TEXT
from zonestore.native._hashing import hash_rows
from zonestore.native.arrays import Ints, Mask, to_arrow, to_numpy

# Keys of different meaning differ in their two lowest bits. Those of flows are negative.
_CORRELATION, _EXTERNAL_ID, _COMMAND_ID = range(3)
# Kineto's flows from a call to its kernel only repeat the correlation.
_REPEATS = rb"^(?:ac2g|async_cpu_to_gpu|async_gpu)$"
_OLD_REPEATS = rb"^async$"
_SUBMISSIONS = rb"^(?:CL_)?Flow_H2D_"
_COMPLETIONS = rb"^(?:CL_)?Flow_D2H_"
_MAX_WAITING = 1 << 18


class Links:
    def __init__(self, ingest: Ingest, dialect: Dialect, threads: Threads) -> None:
        self._ingest = ingest
        self._dialect = dialect
        self._threads = threads
        # unitrace's GPU zones and the flow steps that name their launch, each until the other arrives.
        self._waiting: list[pa.Table] = []
        self._steps = np.empty((2, 0), np.int64)

    def columns(self, rows: NDArray[np.void], categories: Ints, args: pa.Array) -> dict[str, pa.Array]:
        """`link` and `correlation_id` for zones or edges."""
        if self._dialect.producer is Producer.ONETRACE:
            return self._onetrace_columns(rows, args)
        correlations, externals = rows["correlation"], rows["external_id"]
        by_external = (categories == Category.ANNOTATION) | (categories == Category.GPU_ANNOTATION)
        keys = np.where(by_external, externals, correlations)
        linked = (keys >= 0) & (categories != Category.OPERATOR) & (categories != Category.PROFILER)
        if not linked.any():
            return {}
        columns = {"link": to_arrow(4 * keys + np.where(by_external, _EXTERNAL_ID, _CORRELATION), linked)}
        if self._dialect.producer is not Producer.ZONESTORE:
            on_device = categories >= Category.KERNEL
            unsure = linked & (categories == Category.OTHER)
            on_device[unsure] = self._threads.may_be_device(rows["thread"][unsure])
            columns["correlation_id"] = to_arrow(correlations, on_device & (correlations >= 0))
        return columns

    def add_flows(self, flows: Events) -> None:
        if not len(flows.rows):
            return
        rows, phases = flows.rows, flows.rows["phase"]

        categories = flows.texts.fill_null(b"").dictionary_encode()

        def category(pattern: bytes) -> Mask:
            return to_numpy(pc.match_substring_regex(categories.dictionary, pattern))[to_numpy(categories.indices)]

        submissions, completions = category(_SUBMISSIONS), category(_COMPLETIONS)
        repeats = category(_REPEATS) | (category(_OLD_REPEATS) & (self._dialect.producer is Producer.KINETO))
        arrivals = submissions & (phases != ord("s"))
        self._ingest.report.skip("flows from the GPU", int(completions.sum()))
        kept = rows.compress(~(repeats | completions | arrivals))
        self._add_flows(kept, kept["key"])
        if submissions.any():
            starts, steps = rows[submissions & ~arrivals], rows[arrivals]
            self._add_flows(starts, 4 * starts["correlation"] + _COMMAND_ID)
            # A zone and the flow step at its start get the same hash.
            hashes = hash_rows(steps["thread"], steps["time_ns"], steps["correlation"])
            self._steps = np.hstack([self._steps, [hashes, steps["key"]]])

    def add_unitrace_work(self, zones: pa.Table, threads: Ints) -> None:
        ids, _ = _command_ids(zones["args"])
        zones = zones.append_column("correlation_id", to_arrow(ids, ids > 0))
        self._waiting.append(
            zones.append_column("hash", pa.array(hash_rows(threads, to_numpy(zones["start_ns"]), ids)))
        )

    def release(self, *, last: bool) -> None:
        """Adds the unitrace zones whose step has come. Ids repeat in a merged file, so they are the last resort."""
        if not self._waiting:
            return
        zones = pa.concat_tables(self._waiting)
        hashes, ids = to_numpy(zones["hash"]), to_numpy(zones["correlation_id"])
        steps = to_numpy(pc.index_in(hashes, pa.array(self._steps[0])), -1)
        keys = np.where(steps >= 0, np.append(self._steps[1], 0)[steps], 4 * ids + _COMMAND_ID)
        ready = (steps >= 0) | (ids == 0) | last | (len(ids) > _MAX_WAITING)
        done = zones.drop_columns("hash").append_column("link", to_arrow(keys, ids > 0)).filter(ready)
        self._ingest.add_zones(**dict(zip(done.column_names, done.columns, strict=True)))
        self._waiting = [zones.filter(~ready)]
        self._steps = np.delete(self._steps, steps[steps >= 0], axis=1)[:, -_MAX_WAITING:]

    def _add_flows(self, rows: NDArray[np.void], keys: Ints) -> None:
        phases = rows["phase"]
        self._ingest.add_flows(
            keys,
            self._threads.lanes(rows["thread"], Side.THREAD),
            rows["time_ns"],
            is_finish=phases != ord("s"),
            is_step=phases == ord("t"),
            binds_to_next=phases == BINDS_TO_NEXT,
        )

    def _onetrace_columns(self, rows: NDArray[np.void], args: pa.Array) -> dict[str, pa.Array]:
        """A launcher's id is exactly `K`. Its work has `K` or `K.N`, as has a call that only executes it."""
        ids, dotted = _command_ids(args)
        threads = self._threads.all
        on_device = np.array([self._threads.is_device(thread) for thread in threads])[rows["thread"]]
        processes = np.array([thread.process.id for thread in threads], np.int64)[rows["thread"]]
        return {
            "link": to_arrow(4 * (ids + (processes << 40)) + _COMMAND_ID, (ids > 0) & (on_device | ~dotted)),
            "correlation_id": to_arrow(ids, (ids > 0) & on_device),
        }


def _command_ids(args: pa.Array | pa.ChunkedArray) -> tuple[Ints, Mask]:
    """The K of each `args.id`, or 0, and whether it goes on with `.N`."""
    parts = pc.extract_regex(args, r'[{,]"id":(?:"(?P<k>\d{1,12})(?P<n>\.\d+)?"|(?P<bare>\d{1,12})[,}])')
    digits = pc.binary_join_element_wise(*(pc.struct_field(parts, name) for name in ("k", "bare")), pa.scalar("", TEXT))
    return to_numpy(digits.cast(pa.int64())), to_numpy(pc.not_equal(pc.struct_field(parts, "n"), ""))
