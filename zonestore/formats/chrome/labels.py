"""What the producer's rules say about each label: its side, role, API and place in the source."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats import xla
from zonestore.formats.apis import declare_calls
from zonestore.formats.chrome.batch import LABEL_TEXTS, Events, LabelTexts
from zonestore.formats.chrome.producer import Producer, When
from zonestore.formats.chrome.rules import Subjects, matches
from zonestore.formats.chrome.threads import Side, Threads
from zonestore.ingest.interface import Ingest
from zonestore.ingest.roles import activities_of, roles_of
from zonestore.model.zone_event import ACTIVITIES, ROLES, TEXT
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

# What reading needs of a label before the file ends. `Linking` and `Frames` give the last four.
_TRAITS = np.dtype(
    [
        ("thread", np.int32),
        ("lane", np.int32),
        ("texts", np.int32),
        ("link", np.int8),
        ("name", np.int32),
        ("step_rule", np.int8),
        ("step", np.int64),
    ]
)

_PLACES = (
    r"^(?P<file>.+)\((?P<line>\d{1,9})\): (?P<function>.+)$",  # PyTorch
    xla.PYTHON_FRAME,
    r"^(?P<function>\S+) \((?P<file>.*[./\\<].*):(?P<line>\d{1,9})\)$",  # VizTracer
)
# Each of those has this.
_LINE = r"[(:]\d"
_DEVICE_APIS = {"CUDA_RUNTIME_API": "CUDA", "CUDA_DRIVER_API": "CUDA", "HIP_RUNTIME_API": "HIP"} | {
    "L0": "Level Zero",
    "CL": "OpenCL",
}
# The domains of CUPTI and of roctracer, within which `cbid` and `cid` number the calls.
_DOMAINS = {"CUDA_DRIVER_API": ("cuda", 1), "CUDA_RUNTIME_API": ("cuda", 2), "HIP_RUNTIME_API": ("hip", 3)}
_WORK, _WAIT, _ANNOTATION = map(ROLES.index, ("work", "wait", "annotation"))


class Labels:
    def __init__(self, ingest: Ingest, threads: Threads) -> None:
        self._ingest = ingest
        self._threads = threads
        self._count = 0
        # A row a label, then room to grow.
        self.traits = np.zeros(1, _TRAITS)

    def add(self, producer: Producer, labels: Events, subjects: Subjects, more_traits: dict[str, Ints]) -> None:
        count = len(labels.rows)
        if self._count + count > len(self.traits):
            self.traits = np.append(self.traits, np.zeros(self._count + count, _TRAITS))
        traits = self.traits[self._count : self._count + count]
        self._count += count
        on_device = subjects.meeting([when for when in producer.devices if when == When(category=when.category)])
        sides = np.select([on_device, labels.rows["key"] < 0], [Side.DEVICE, Side.ASYNC], Side.THREAD)
        traits["thread"], traits["texts"] = labels.rows["thread"], labels.combinations
        traits["lane"] = self._threads.lanes(traits["thread"], sides)
        for name, column in more_traits.items():
            traits[name] = column

    def finish(self, producer: Producer, known: LabelTexts) -> Ints:
        """Hands the labels to the import and places their lanes, now that all metadata is in. Returns the GPUs' lanes.

        Labels of different threads become one where they now can.
        """
        traits = self.traits[: self._count]
        lanes, distinct = traits["lane"], dict(zip(LABEL_TEXTS, map(self._ingest.text, known.distinct), strict=True))
        subjects = Subjects(
            lambda name: (distinct[name], known.codes[traits["texts"], LABEL_TEXTS.index(name)]),
            self._threads.all,
            traits["thread"],
        )
        # A lane is a GPU's if all of its zones are.
        on_device = subjects.on_device = ~np.isin(lanes, lanes[~subjects.meeting(producer.devices)])
        settled = [
            subjects.first_met(producer.roles, ROLES),
            np.where(on_device, subjects.first_met(producer.activities, ACTIVITIES), -1),
            on_device.view(np.int8),
            (on_device & ~subjects.meeting(producer.nesting)).view(np.int8),
            (~on_device & subjects.meeting(producer.calls)).view(np.int8),
        ]
        label_of, firsts = group_rows([traits["texts"], *settled])
        columns = zip(LABEL_TEXTS, known.codes[traits["texts"][firsts]].T, strict=True)
        texts = pa.table({name: _taken(distinct[name], own, may_lack=name != "name") for name, own in columns})
        roles, activities, *masks = (column[firsts] for column in settled)
        api_kinds = self._add(producer, texts, roles, activities, *(mask.view(bool) for mask in masks))
        self._ingest.label_of = label_of.astype(np.int32)

        called = set(api_kinds.unique().to_pylist())
        api = next((api for kind, api in _DEVICE_APIS.items() if kind in called), None)
        used, gpus, callers = map(unique, (lanes, lanes[on_device], lanes[to_numpy(api_kinds.is_valid())[label_of]]))
        self._threads.place(producer, *(set(own.tolist()) for own in (used, gpus, callers)), api=api)
        return gpus

    def _add(
        self,
        producer: Producer,
        texts: pa.Table,
        roles: Ints,
        activities: Ints,
        on_device: Mask,
        is_flat: Mask,
        may_call: Mask,
    ) -> pa.Array:
        """Returns the labels' tracing kinds. A role or an activity of -1 goes by the name."""
        names = contiguous(texts["name"])
        if (open := (roles < 0) & ~on_device).any():
            roles = np.where(open & to_numpy(pc.equal(roles_of(names), "wait")), _WAIT, roles)
        roles = np.where(roles < 0, _WORK, roles)
        is_work = on_device & (roles == _WORK)
        stated = pa.array(ACTIVITIES, TEXT).take(to_arrow(activities, activities >= 0))
        api_kinds = _api_kinds(producer, _only(names, may_call))
        operations = pc.replace_substring_regex(_only(names, api_kinds.is_valid()), r" ?\(.*", "")
        self._declare_kinds(api_kinds, texts["operation"], operations)
        facts = {
            "activity": pc.if_else(is_work, pc.coalesce(stated, activities_of(_only(names, is_work))), None),
            "leaf": is_flat & (roles != _ANNOTATION),
            "api_kind": api_kinds,
            "operation": operations,
        }
        if restorer := self._threads.restorer:
            numbers = pc.if_else(matches(texts["facts"], r"^\d{1,9}$"), texts["facts"], None).cast(pa.int32())
            facts |= restorer.facts(to_numpy(numbers))
        self._ingest.add_labels(
            names, category=texts["category"], role=pa.array(ROLES, TEXT).take(roles), **facts, **_places(texts)
        )
        return api_kinds

    def _declare_kinds(self, api_kinds: pa.Array, numbers: pa.ChunkedArray, operations: pa.Array) -> None:
        if numbers.null_count == len(numbers):
            if api_kinds.null_count < len(api_kinds):
                declare_calls(self._ingest, api_kinds, operations)
            return
        for name, (numbering, domain) in _DOMAINS.items():
            rows = matches(api_kinds, f"^{name}$") & matches(numbers, r"^\d{1,18}$")
            if rows.any():
                pairs = zip(numbers.filter(rows).to_pylist(), operations.filter(rows).to_pylist(), strict=True)
                self._ingest.kinds[numbering].declare(domain, name, {int(number): call for number, call in pairs})


def _api_kinds(producer: Producer, names: pa.Array) -> pa.Array:
    if names.null_count == len(names):
        return nulls(len(names), TEXT)
    found = [matches(names, f"^(?:{prefix})") for prefix in producer.apis.values()]
    return pa.array([*producer.apis, None], TEXT).take(np.select(found, range(len(found)), len(found)))


def _taken(distinct: pa.Array, codes: Ints, *, may_lack: bool) -> pa.Array:
    """Where a text may be lacking, an empty one is null."""
    is_there = text_sizes(distinct)[codes] > 0
    if may_lack and not is_there.all():
        return distinct.take(to_arrow(codes, is_there)) if is_there.any() else nulls(len(codes), TEXT)
    return picked(distinct, codes)


def _only(names: pa.Array, wanted: Mask | pa.Array) -> pa.Array:
    """The others are null, and take neither memory nor time."""
    return names.take(pc.if_else(wanted, np.arange(len(names)), None))


def _places(texts: pa.Table) -> dict[str, pa.ChunkedArray]:
    """`file`, `line` and `function`, from a stated location or else from the name of a Python frame."""
    is_stated = min(texts["location"].null_count, texts["line"].null_count) < len(texts)
    if not (is_stated or matches(texts["name"], _LINE).any()):
        return {"function": texts["function"]}
    stated = pc.extract_regex(texts["location"], r"(?s)^(?P<file>.*?)(?::(?P<line>\d{1,9}))?$")
    framed = [pc.extract_regex(texts["name"], pattern) for pattern in _PLACES]

    def part(name: str, sources: list[pa.ChunkedArray]) -> pa.ChunkedArray:
        return pc.coalesce(*(pc.struct_field(source, name) for source in sources))

    lines = pc.coalesce(texts["line"], part("line", [stated, *framed]))
    return {
        "file": part("file", [stated, *framed]),
        "line": pc.if_else(matches(lines, r"^\d{1,9}$"), lines, None).cast(pa.int32()),
        "function": pc.coalesce(texts["function"], part("function", framed)),
    }
