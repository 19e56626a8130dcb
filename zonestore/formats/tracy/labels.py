"""Source locations, and the labels that are made of them when a zone first uses one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.apis import CUDA_DRIVER, CUDA_RUNTIME, declare_calls
from zonestore.formats.manifest import Restorer, checking
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy._timeline import labels_of
from zonestore.formats.tracy.layout import EMPTY_LOCATION, FREE_SLOTS, LOCATION, SLOTS, STATIC_LOCATION, UNKNOWN
from zonestore.formats.tracy.lookup import Strings, positions
from zonestore.ingest.interface import Ingest
from zonestore.ingest.roles import activities_of, roles_of
from zonestore.model.errors import InputError
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints

_SLOT_BITS = 16
# Tracy's CUDA back end records its own work. It also reports the program's API calls, under the calls' names.
_PROFILER_FILES = r"(?:^|[/\\])TracyCUDA\.hpp$"
_API_CALLS = r"^cu(?:da)?[A-Z]"
_RUNTIME_CALLS = r"^cuda[A-Z]"


class Locations:
    """The locations by slot, which is read as unsigned."""

    def __init__(self, body: Body) -> None:
        static, order, dynamic = body.array(STATIC_LOCATION), body.array(np.dtype("<u8")), body.array(LOCATION)
        order, dynamic = order[:EMPTY_LOCATION], dynamic[: SLOTS // 2]
        self.records = np.zeros(SLOTS, LOCATION)
        rows = positions(order, static["key"])
        self.records[np.flatnonzero(rows >= 0)] = static["location"][rows[rows >= 0]]
        self.records[::-1][: len(dynamic)] = dynamic
        self.defined = np.ones(SLOTS, bool)
        self.defined[len(order) : SLOTS - len(dynamic)] = False
        self.defined[EMPTY_LOCATION] = True
        self.colours = self.records["colour"] & 0xFFFFFF

    def names(self, strings: Strings) -> pa.Array:
        """As bytes, which need not be UTF-8."""
        records = self.records[self.defined]
        names, functions = (strings.of_refs(records[field]) for field in ("name", "function"))
        return strings.raw(np.where(names, names, functions))


class Labels:
    """The labels of one kind of zone."""

    def __init__(
        self, ingest: Ingest, strings: Strings, locations: Locations, restorer: Restorer | None, *, gpu: bool
    ) -> None:
        self._ingest = ingest
        self._strings = strings
        self._locations = locations
        self._gpu = gpu
        self._restorer = restorer
        self._facts_of_slots = np.full(SLOTS, -1, np.int32)
        if restorer:
            with checking():
                self._facts_of_slots[FREE_SLOTS[: len(restorer.more["slots"])]] = restorer.more["slots"]
        self._plain = np.full(SLOTS, -1, np.int32)
        # By a name's index and a slot, as one number.
        self._renamed: dict[int, int] = {}
        self.any_coloured = False
        self.has_calls = False

    def of(self, slots: NDArray[np.uint16], names: NDArray[np.uint32] | None) -> Ints:
        """Each zone's label. Where `names` is not 0, it replaces the name of the location."""
        labels, any_unknown = labels_of(slots, self._plain)
        if names is not None and len(rows := np.flatnonzero(names)):
            labels[rows] = self._of_renamed(names[rows].astype(np.int64) << _SLOT_BITS | slots[rows])
        if any_unknown and len(rows := np.flatnonzero(labels < 0)):
            new = np.flatnonzero(np.bincount(slots[rows]))
            self._plain[new] = self._add(new)
            labels[rows] = self._plain[slots[rows]]
        return labels

    def _of_renamed(self, keys: Ints) -> Ints:
        encoded = pa.array(keys).dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        if new := [key for key in distinct if key not in self._renamed]:
            self._renamed.update(zip(new, self._add(np.array(new)).tolist(), strict=True))
        return np.array([self._renamed[key] for key in distinct])[encoded.indices.to_numpy()]

    def _add(self, keys: Ints) -> Ints:
        slots, renamed = keys & (SLOTS - 1), keys >> _SLOT_BITS
        if not self._locations.defined[slots].all():
            raise InputError("the file is damaged: a zone refers to a source location that does not exist")
        self.any_coloured |= bool(self._locations.colours[slots].any())
        records = self._locations.records[slots]
        own_names, functions, files = (self._strings.of_refs(records[field]) for field in ("name", "function", "file"))
        function, file = self._strings.texts(functions), self._strings.texts(files)
        name = pc.coalesce(self._strings.texts(np.where(renamed, renamed, own_names)), function).fill_null(UNKNOWN)
        role, columns = roles_of(name), {}
        if self._gpu:
            columns["activity"] = pc.if_else(pc.equal(role, "work"), activities_of(name), pa.scalar(None, TEXT))
        else:
            in_profiler = pc.match_substring_regex(file, _PROFILER_FILES).fill_null(False)
            is_call = pc.and_(in_profiler, pc.match_substring_regex(name, _API_CALLS))
            role = pc.if_else(pc.and_not(in_profiler, is_call), "profiler", role)
            layer = pc.if_else(pc.match_substring_regex(name, _RUNTIME_CALLS), CUDA_RUNTIME, CUDA_DRIVER)
            columns["api_kind"] = pc.if_else(is_call, layer, None).cast(TEXT)
            columns["operation"] = pc.if_else(is_call, name, None)
            if is_call.true_count and not self._restorer:
                self.has_calls = True
                declare_calls(self._ingest, columns["api_kind"], columns["operation"])
        lines = records["line"].astype(np.int32)
        columns |= {"role": role} | (self._restorer.facts(self._facts_of_slots[slots]) if self._restorer else {})
        first = self._ingest.add_labels(
            name, function=function, file=file, line=pa.array(lines, mask=lines <= 0), **columns
        )
        return np.arange(first, first + len(keys))
