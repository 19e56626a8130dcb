"""What a category and a name say about a zone: its side, role, place in the source and API."""

import re
from enum import IntEnum
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.apis import declare_calls
from zonestore.formats.chrome.batch import LABEL_TEXTS, Events, LabelTexts
from zonestore.formats.chrome.dialect import Dialect, Producer
from zonestore.formats.chrome.threads import Side, Threads
from zonestore.ingest.interface import Ingest
from zonestore.ingest.roles import activities_of, roles_of
from zonestore.model.zone_event import ROLES, TEXT
from zonestore.native.arrays import (
    Ints,
    Mask,
    contiguous,
    group_rows,
    nulls,
    picked,
    text_sizes,
    to_arrow,
    to_numpy,
    unique,
)


class Category(IntEnum):
    OTHER = 0
    OPERATOR = 1
    ANNOTATION = 2
    API_CALL = 3
    PROFILER = 4
    # From here on, a GPU's.
    KERNEL = 5
    MEMORY = 6
    GPU_ANNOTATION = 7
    GPU_WAIT = 8
    UNITRACE_WORK = 9


_CATEGORIES = {
    Category.OPERATOR: "cpu_op|Operator|python_function",
    Category.ANNOTATION: "user_annotation",
    Category.API_CALL: "[a-z0-9]+_(?:runtime|driver)|Runtime",
    Category.PROFILER: "Trace|overhead",
    Category.KERNEL: "kernel|Kernel|mtia_ccp_events",
    Category.MEMORY: "gpu_memcpy|gpu_memset|Memcpy|Memset",
    Category.GPU_ANNOTATION: "gpu_user_annotation",
    Category.GPU_WAIT: "cuda_sync",
    Category.UNITRACE_WORK: "gpu_op",
}

_ONLY_IN_KINETO = frozenset(("python_function", "user_annotation", "cuda_runtime"))

# What reading needs of a label before the file ends. `step` is the N of `ProfilerStep#N`, or -1.
_TRAITS = np.dtype(
    [("thread", np.int32), ("lane", np.int32), ("category", np.int8), ("step", np.int64), ("texts", np.int32)]
)

_PLACES = (
    r"^(?P<file>.+)\((?P<line>\d{1,9})\): (?P<function>.+)$",  # PyTorch
    r"^\$(?P<file>.+):(?P<line>\d{1,9}) (?P<function>.+)$",  # JAX
    r"^(?P<function>\S+) \((?P<file>.*[./\\<].*):(?P<line>\d{1,9})\)$",  # VizTracer
)
# Each of those has this.
_LINE = r"[(:]\d"
_GPU_APIS = {"CUDA_RUNTIME_API": "_*cuda[A-Z]", "CUDA_DRIVER_API": "cu[A-Z]", "HIP_RUNTIME_API": "_*hip[A-Z]"}
_SYCL_LAYERS = {"PI": "pi(?:ext|cl)?[A-Z]", "UR": "ur[A-Z]", "L0": "ze[a-z]?[A-Z]", "CU": "cu[A-Z]", "CL": "cl[A-Z]"}
_DEVICE_APIS = {"CUDA_RUNTIME_API": "CUDA", "CUDA_DRIVER_API": "CUDA", "HIP_RUNTIME_API": "HIP"} | {
    "L0": "Level Zero",
    "CL": "OpenCL",
}
# The domains of CUPTI and of roctracer, within which `cbid` and `cid` number the calls.
_DOMAINS = {"CUDA_DRIVER_API": ("cuda", 1), "CUDA_RUNTIME_API": ("cuda", 2), "HIP_RUNTIME_API": ("hip", 3)}
_WORK, _WAIT, _ANNOTATION, _PROFILER = map(ROLES.index, ("work", "wait", "annotation", "profiler"))
_INTEL = (Producer.SYCL_PROF, Producer.ONETRACE, Producer.UNITRACE)


class Labels:
    def __init__(self, ingest: Ingest, dialect: Dialect, threads: Threads) -> None:
        self._ingest = ingest
        self._dialect = dialect
        self._threads = threads
        self._count = 0
        # A row a label, then room to grow.
        self.traits = np.zeros(1, _TRAITS)

    def add(self, labels: Events) -> None:
        count = len(labels.rows)
        if not count:
            return
        firsts = np.arange(count) * len(LABEL_TEXTS)
        texts = {name: labels.texts.take(firsts + LABEL_TEXTS.index(name)) for name in ("name", "category")}
        if self._count + count > len(self.traits):
            self.traits = np.resize(self.traits, 2 * (self._count + count))
        traits = self.traits[self._count : self._count + count]
        self._count += count

        categories = texts["category"].dictionary_encode(null_encoding="encode")
        names = [(name or b"").decode(errors="replace") for name in categories.dictionary.to_pylist()]
        if self._dialect.producer is Producer.ZONESTORE:
            traits["category"] = Category.OTHER
        else:
            traits["category"] = np.array([*map(_category, names)])[to_numpy(categories.indices)]
        on_device = traits["category"] >= Category.KERNEL
        sides = np.select([on_device, labels.rows["key"] < 0], [Side.DEVICE, Side.ASYNC], Side.THREAD)
        traits["thread"], traits["texts"] = labels.rows["thread"], labels.combinations
        traits["lane"] = self._threads.lanes(traits["thread"], sides)
        step = pc.struct_field(pc.extract_regex(texts["name"], r"^ProfilerStep#(?P<step>\d{1,18})$"), 0)
        traits["step"] = np.where(on_device, -1, to_numpy(step.cast(pa.int64()), -1))
        if (traits["category"] == Category.UNITRACE_WORK).any():
            self._dialect.recognise(Producer.UNITRACE)
        elif on_device.any() or not _ONLY_IN_KINETO.isdisjoint(names):
            self._dialect.recognise(Producer.KINETO)

    def finish(self, known: LabelTexts) -> None:
        """Hands the labels to the import and places their lanes, now that all metadata is in.

        Labels of different threads become one where they now can.
        """
        traits = self.traits[: self._count]
        devices = np.array([self._threads.is_device(thread) for thread in self._threads.all], bool)
        on_device = devices[traits["thread"]] | (traits["category"] >= Category.KERNEL)
        label_of, firsts = group_rows([traits["texts"], np.where(on_device, traits["thread"], -1)])
        self._ingest.label_of = label_of.astype(np.int32)
        columns = zip(
            LABEL_TEXTS, map(self._ingest.text, known.distinct), known.codes[traits["texts"][firsts]].T, strict=True
        )
        texts = pa.table({name: _taken(values, own, may_lack=name != "name") for name, values, own in columns})
        names, categories, on_device = contiguous(texts["name"]), traits["category"][firsts], on_device[firsts]
        roles = self._roles(texts, traits["thread"][firsts], categories, on_device)
        activities = pc.if_else(categories == Category.MEMORY, "memory", activities_of(_only(names, on_device)))
        api_kinds = self._api_kinds(names, categories, on_device)
        operations = pc.replace_substring_regex(_only(names, api_kinds.is_valid()), r" \(.*", "")
        self._declare_kinds(api_kinds, texts["operation"], operations)
        # Our writer has put what overlaps on rows of its own, so there the times alone give the tree.
        nests = self._dialect.producer is Producer.ZONESTORE
        facts = {
            "activity": pc.if_else(on_device & (roles == _WORK), activities, None),
            "leaf": on_device & (roles != _ANNOTATION) & (not nests),
            "api_kind": api_kinds,
            "operation": operations,
        }
        if restorer := self._threads.restorer:
            numbers = pc.if_else(_matches(texts["facts"], r"^\d{1,9}$"), texts["facts"], None).cast(pa.int32())
            facts |= restorer.facts(to_numpy(numbers))
        self._ingest.add_labels(
            names, category=texts["category"], role=pa.array(ROLES, TEXT).take(roles), **facts, **_places(texts)
        )
        called = set(api_kinds.unique().to_pylist())
        api = next((api for kind, api in _DEVICE_APIS.items() if kind in called), None)
        callers = traits["lane"][to_numpy(api_kinds.is_valid())[label_of]]
        self._threads.place(set(unique(traits["lane"]).tolist()), set(unique(callers).tolist()), api)

    def _roles(self, texts: pa.Table, threads: Ints, categories: Ints, on_device: Mask) -> Ints:
        """As positions in `ROLES`."""
        names, producer = contiguous(texts["name"]), self._dialect.producer
        if producer is Producer.ZONESTORE:
            return np.select([_matches(texts["role"], f"^{role}$") for role in ROLES], range(len(ROLES)), _WORK)
        annotations = categories == Category.GPU_ANNOTATION
        waits = (to_numpy(pc.equal(roles_of(names), "wait")) & ~on_device) | (categories == Category.GPU_WAIT)
        # Bazel's critical path and Clang's sums are made up by the profiler.
        own = to_numpy(pc.equal(texts["category"], "critical path component")).copy()
        if "beginningOfTime" in self._dialect.headers:
            own |= _matches(names, "^Total ")
        match producer:
            case Producer.KINETO:
                own |= categories == Category.PROFILER
            case Producer.XLA:
                # Rows other than streams, such as `XLA Ops`, repeat the streams' time.
                rows = pa.array([thread.name for thread in self._threads.all], TEXT).take(threads)
                annotations |= on_device & ~_matches(rows, "^$|^Stream")
            case Producer.ONETRACE:
                waits |= on_device & _matches(names, r" \((?:Appended|Queued|Submitted)\)$")
            case Producer.SYCL_PROF:
                waits |= ~on_device & _matches(names, r"^(?:queue|event)\.wait$")
        return np.select([annotations, waits, own], [_ANNOTATION, _WAIT, _PROFILER], _WORK)

    def _api_kinds(self, names: pa.Array, categories: Ints, on_device: Mask) -> pa.Array:
        producer = self._dialect.producer
        prefixes = _SYCL_LAYERS if producer in _INTEL else _GPU_APIS
        calls = ~on_device if producer in (*_INTEL, Producer.XLA) else categories == Category.API_CALL
        matches = [calls & _matches(names, f"^{prefix}") for prefix in prefixes.values()]
        return pa.array([*prefixes, None], TEXT).take(np.select(matches, range(len(prefixes)), len(prefixes)))

    def _declare_kinds(self, api_kinds: pa.Array, numbers: pa.ChunkedArray, operations: pa.Array) -> None:
        if numbers.null_count == len(numbers):
            if api_kinds.null_count < len(api_kinds):
                declare_calls(self._ingest, api_kinds, operations)
            return
        for name, (numbering, domain) in _DOMAINS.items():
            rows = _matches(api_kinds, f"^{name}$") & _matches(numbers, r"^\d{1,18}$")
            if rows.any():
                pairs = zip(numbers.filter(rows).to_pylist(), operations.filter(rows).to_pylist(), strict=True)
                self._ingest.kinds[numbering].declare(domain, name, {int(number): call for number, call in pairs})


@lru_cache(256)
def _category(stated: str) -> Category:
    return next((own for own, names in _CATEGORIES.items() if re.fullmatch(names, stated)), Category.OTHER)


def _taken(distinct: pa.Array, codes: Ints, *, may_lack: bool) -> pa.Array:
    """Where a text may be lacking, an empty one is null."""
    is_there = text_sizes(distinct)[codes] > 0
    if may_lack and not is_there.all():
        return distinct.take(to_arrow(codes, is_there)) if is_there.any() else nulls(len(codes), TEXT)
    return picked(distinct, codes)


def _only(names: pa.Array, wanted: Mask | pa.Array) -> pa.Array:
    """The others are null, and take neither memory nor time."""
    return names.take(pc.if_else(wanted, np.arange(len(names)), None))


def _matches(texts: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def _places(texts: pa.Table) -> dict[str, pa.ChunkedArray]:
    """`file`, `line` and `function`, from a stated location or else from the name of a Python frame."""
    is_stated = min(texts["location"].null_count, texts["line"].null_count) < len(texts)
    if not (is_stated or _matches(texts["name"], _LINE).any()):
        return {"function": texts["function"]}
    stated = pc.extract_regex(texts["location"], r"(?s)^(?P<file>.*?)(?::(?P<line>\d{1,9}))?$")
    framed = [pc.extract_regex(texts["name"], pattern) for pattern in _PLACES]

    def part(name: str, sources: list[pa.ChunkedArray]) -> pa.ChunkedArray:
        return pc.coalesce(*(pc.struct_field(source, name) for source in sources))

    lines = pc.coalesce(texts["line"], part("line", [stated, *framed]))
    return {
        "file": part("file", [stated, *framed]),
        "line": pc.if_else(_matches(lines, r"^\d{1,9}$"), lines, None).cast(pa.int32()),
        "function": pc.coalesce(texts["function"], part("function", framed)),
    }
